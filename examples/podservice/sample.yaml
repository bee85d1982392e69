# A Pod as a StatefulSet makes it. The annotation would be in the set's template.
apiVersion: v1
kind: Pod
metadata:
  name: web-0
  labels:
    statefulset.kubernetes.io/pod-name: web-0
  annotations:
    podservices.example.com/port: "80"
spec:
  containers:
    - name: web
      image: nginx:1.27
