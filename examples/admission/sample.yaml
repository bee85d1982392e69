apiVersion: example.com/v1
kind: Volume
metadata:
  name: scratch
spec:
  size: 10
