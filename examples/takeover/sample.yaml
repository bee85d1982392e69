apiVersion: example.com/v1
kind: Bucket
metadata:
  name: photos
  annotations:
    kopf.zalando.org/last-handled-configuration: |
      {"spec":{"size":"1G"}}
  finalizers:
    - kopf.zalando.org/KopfFinalizerMarker
spec:
  size: 2G
