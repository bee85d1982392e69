apiVersion: example.com/v1
kind: Menu
metadata:
  name: lunch
spec:
  prices:
    soup: 6
    pie: 9
