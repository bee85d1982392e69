apiVersion: example.com/v1
kind: Gauge
metadata:
  name: boiler
spec:
  group: basement
