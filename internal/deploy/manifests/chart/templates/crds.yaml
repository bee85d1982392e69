{{- if .Values.crd.enabled }}
  {{- range (.Files.Get "objects.yaml" | fromYaml).crds }}
    {{- if $.Values.crd.keep }}
      {{- include "CHART.add" (list .metadata "annotations" (dict "helm.sh/resource-policy" "keep")) }}
    {{- end }}
    {{- include "CHART.print" (list $ .) }}
  {{- end }}
{{- end }}
