
# Names or patterns of the namespaces to serve, such as "team-*" or "!kube-*". None means all.
# Plain names get Roles in those namespaces, and anything else a ClusterRole.
{{value 0 "namespaces" .Namespaces "[]"}}
# Serve only the namespaces with these labels, such as "team=a".
{{value 0 "namespaceSelector" .NamespaceSelector ""}}
# Have every replica work, each on its share of the objects. Otherwise one leads.
{{value 0 "shard" .Shard ""}}
# Labels for every object, and for the Pods.
labels: {}

manager:
{{value 1 "replicas" .Replicas "1"}}
  image:
{{value 2 "repository" .Repository ""}}
    # Such as "v1", "v1@sha256:..." or "@sha256:...". It is not used if the repository has a tag or digest.
{{value 2 "tag" .Tag ""}}
{{value 2 "pullPolicy" .Container.ImagePullPolicy ""}}
{{value 1 "imagePullSecrets" .Pod.ImagePullSecrets "[]"}}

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

{{value 1 "resources" .Container.Resources "{}"}}
{{value 1 "securityContext" .Container.SecurityContext "{}"}}
{{value 1 "podSecurityContext" .Pod.SecurityContext "{}"}}

{{value 1 "nodeSelector" .Pod.NodeSelector "{}"}}
{{value 1 "tolerations" .Pod.Tolerations "[]"}}
{{value 1 "affinity" .Pod.Affinity "{}"}}
{{value 1 "topologySpreadConstraints" .Pod.TopologySpreadConstraints "[]"}}
{{value 1 "priorityClassName" .Pod.PriorityClassName ""}}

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
