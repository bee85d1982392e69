apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: noticeboards
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, patch, delete]
