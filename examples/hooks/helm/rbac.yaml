apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sites
rules:
  - apiGroups: [""]
    resources: [configmaps, services]
    verbs: [get, list, watch, create, update, patch, delete]
