apiVersion: v1
kind: ConfigMap
metadata:
  name: colors
  labels:
    example.com/counted: "true"
data:
  sky: blue
  grass: green
