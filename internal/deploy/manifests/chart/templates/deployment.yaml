{{- $data := .Files.Get "objects.yaml" | fromYaml }}
{{- $manager := .Values.manager }}
{{- $deployment := first $data.deployments }}
{{- $template := $deployment.spec.template }}
{{- $container := dict }}
{{- range $template.spec.containers }}{{ if eq .name "operator" }}{{ $container = . }}{{ end }}{{ end }}
{{- if and .Values.shard $data.cannotShard }}{{ fail $data.cannotShard }}{{ end }}
{{- $_ := include "CHART.selector" . }}

{{- $args := list }}
{{- range $container.args }}
  {{- if eq . "--namespace=gopf-slot-served" }}
    {{- range $.Values.namespaces | default (ternary (list "*") list $data.hasOwnNamespaces) }}
      {{- $args = append $args (print "--namespace=" .) }}
    {{- end }}
  {{- else if eq . "--namespace-selector=gopf-slot-selector" }}
    {{- if or $.Values.namespaceSelector $data.hasOwnSelector }}
      {{- $args = append $args (print "--namespace-selector=" ($.Values.namespaceSelector | default "")) }}
    {{- end }}
  {{- else if and $.Values.shard (eq . "--leader-elect") }}
    {{- $args = append $args "--shard" }}
  {{- else if not (or (eq . "--namespace=!gopf-slot-unserved") (and $.Values.shard (eq . "--shard=false"))) }}
    {{- $args = append $args . }}
  {{- end }}
{{- end }}
{{- range $manager.args }}
  {{- if regexMatch "^(-n|--namespace(-selector)?(=|$)|--shard(=|$))" . }}
    {{- fail (printf "%s in manager.args would not get its permissions: set namespaces, namespaceSelector or shard" .) }}
  {{- end }}
  {{- $args = append $args . }}
{{- end }}

{{- $image := $manager.image.repository }}
{{- if and $manager.image.tag (not (regexMatch ":[^/]*$" $image)) }}
  {{- $image = print $image (ternary "" ":" (hasPrefix "@" $manager.image.tag)) $manager.image.tag }}
{{- end }}

{{- $env := $manager.env | default list }}
{{- range $name, $value := $manager.envOverrides }}
  {{- $env = append $env (dict "name" $name "value" (ternary $value (toJson $value) (kindIs "string" $value))) }}
{{- end }}

{{- include "CHART.set" (list $container (dict
  "image" $image "imagePullPolicy" $manager.image.pullPolicy "args" $args
  "envFrom" (concat ($container.envFrom | default list) ($manager.envFrom | default list))
  "securityContext" $manager.securityContext)) }}
{{- $_ := set $container "resources" ($manager.resources | default dict) }}
{{- include "CHART.append" (list $container "env" "name" $env) }}
{{- include "CHART.append" (list $container "volumeMounts" "mountPath" $manager.extraVolumeMounts) }}
{{- include "CHART.append" (list $template.spec "volumes" "name" $manager.extraVolumes) }}
{{- include "CHART.set" (list $template.spec (dict
  "imagePullSecrets" $manager.imagePullSecrets "securityContext" $manager.podSecurityContext
  "nodeSelector" $manager.nodeSelector "tolerations" $manager.tolerations "affinity" $manager.affinity
  "topologySpreadConstraints" $manager.topologySpreadConstraints "priorityClassName" $manager.priorityClassName)) }}
{{- include "CHART.add" (list $template.metadata "labels" (dig "pod" "labels" dict $manager)) }}
{{- include "CHART.add" (list $template.metadata "labels" .Values.labels) }}
{{- include "CHART.add" (list $template.metadata "annotations" (dig "pod" "annotations" dict $manager)) }}
{{- include "CHART.add" (list $deployment.metadata "labels" $manager.labels) }}
{{- include "CHART.add" (list $deployment.metadata "annotations" $manager.annotations) }}
{{- $_ := set $deployment.spec "replicas" $manager.replicas }}
{{- include "CHART.print" (list $ $deployment) }}
