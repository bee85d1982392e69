
# Names or patterns of the namespaces to serve, such as "team-*" or "!kube-*". None means all.
# Plain names get Roles in those namespaces, and anything else a ClusterRole.
namespaces: []
# Serve only the namespaces with these labels, such as "team=a".
namespaceSelector: ""
# Have every replica work, each on its share of the objects. Otherwise one leads.
shard: false
# Labels for every object, and for the Pods.
labels: {}

manager:
  replicas: 1
  image:
    repository: ""
    # Such as "v1", "v1@sha256:..." or "@sha256:...". It is not used if the repository has a tag or digest.
    tag: ""
    pullPolicy: ""
  imagePullSecrets: []

  # These add to what the program sets. A variable of the same name, or a mount
  # at the same path, takes its place.
  args: []
  env: []
  # Variables by name, as in --set manager.envOverrides.NAME=value.
  envOverrides: {}
  envFrom: []
  extraVolumes: []
  extraVolumeMounts: []
  labels: {}
  annotations: {}
  pod:
    labels: {}
    annotations: {}

  resources: {}
  securityContext: {}
  podSecurityContext: {}

  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""

serviceAccount:
  annotations: {}

crd:
  enabled: true
  # Deleting a CRD deletes all of its objects.
  keep: true

# A Service for the metrics and a ServiceMonitor, which needs the Prometheus Operator.
prometheus:
  enabled: false
  labels: {}
