{{- if .Values.prometheus.enabled }}
  {{- $data := .Files.Get "objects.yaml" | fromYaml }}
  {{- $name := print (regexReplaceAll "^([0-9])" $data.name "x${1}" | trunc 55 | trimSuffix "-") "-metrics" }}
  {{- $labels := merge (dict "app.kubernetes.io/component" "metrics") $data.labels }}
  {{- $port := dict "name" "metrics" "port" 8080 "targetPort" "metrics" }}
  {{- include "CHART.print" (list $ (dict "apiVersion" "v1" "kind" "Service"
    "metadata" (dict "name" $name "namespace" .Release.Namespace "labels" (deepCopy $labels))
    "spec" (dict "selector" $data.labels "ports" (list $port) "publishNotReadyAddresses" true))) }}

  {{- $endpoint := dict "port" "metrics" "path" "/metrics" }}
  {{- if $data.metricsTLS }}
    {{- /* Prometheus asks each Pod by its address, which no certificate names. */}}
    {{- $endpoint = merge $endpoint (dict "scheme" "https" "tlsConfig" (dict "insecureSkipVerify" true)
      "bearerTokenFile" "/var/run/secrets/kubernetes.io/serviceaccount/token") }}
  {{- end }}
  {{- include "CHART.print" (list $ (dict "apiVersion" "monitoring.coreos.com/v1" "kind" "ServiceMonitor"
    "metadata" (dict "name" $name "namespace" .Release.Namespace "labels" (merge dict $labels (.Values.prometheus.labels | default dict)))
    "spec" (dict "selector" (dict "matchLabels" $labels) "endpoints" (list $endpoint)))) }}
{{- end }}
