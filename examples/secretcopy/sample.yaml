apiVersion: v1
kind: Secret
metadata:
  name: registry
stringData:
  token: first
---
apiVersion: example.com/v1
kind: SecretCopy
metadata:
  name: registry
spec:
  secretName: registry
  namespaceSelector: example.com/registry=wanted
