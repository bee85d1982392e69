apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  labels:
    example.com/checksummed: "true"
data:
  theme: dark
