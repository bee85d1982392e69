apiVersion: example.com/v1
kind: WebApp
metadata:
  name: shop
spec:
  image: nginx:1.27
  secretName: shop-keys
  settings:
    GREETING: hello
---
apiVersion: v1
kind: Secret
metadata:
  name: shop-keys
stringData:
  API_KEY: change-me
