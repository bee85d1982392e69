{{- $scope := include "CHART.scope" . | fromJson }}
{{- $selector := include "CHART.selector" . | fromJson }}
{{- range (.Files.Get "objects.yaml" | fromYaml).webhooks }}
  {{- /* An outage of the operator must not touch the namespaces that it does not serve. */}}
  {{- range $webhook := .webhooks }}
    {{- if contains "gopf-slot-selector" (toJson .namespaceSelector) }}
      {{- include "CHART.set" (list $webhook (dict "namespaceSelector" $selector)) }}
    {{- end }}
    {{- $conditions := list }}
    {{- range .matchConditions }}
      {{- $text := .expression }}
      {{- if $scope.include }}
        {{- $text = replace "gopf-slot-served" $scope.include $text }}
      {{- else }}
        {{- $text = replace "request.namespace.matches('^(gopf-slot-served)$') && " "" $text }}
      {{- end }}
      {{- if $scope.exclude }}
        {{- $text = replace "gopf-slot-unserved" $scope.exclude $text }}
      {{- else }}
        {{- $text = replace "gopf-slot-unserved|" "" $text | replace " && !request.namespace.matches('^(gopf-slot-unserved)$')" "" }}
      {{- end }}
      {{- if not (contains "gopf-slot-unserved" $text) }}
        {{- $conditions = append $conditions (set . "expression" $text) }}
      {{- end }}
    {{- end }}
    {{- include "CHART.set" (list $webhook (dict "matchConditions" $conditions)) }}
  {{- end }}
  {{- include "CHART.print" (list $ .) }}
{{- end }}
