{{- $data := .Files.Get "objects.yaml" | fromYaml }}
{{- range $data.serviceAccounts }}
  {{- include "CHART.add" (list .metadata "annotations" $.Values.serviceAccount.annotations) }}
  {{- include "CHART.print" (list $ .) }}
{{- end }}

{{- /* Gather the rules that the values call for, by namespace and then by what they are about. */}}
{{- $served := (include "CHART.scope" . | fromJson).names }}
{{- $roles := dict }}
{{- range $reason, $rulesByNamespace := ternary $data.rules.all $data.rules.named (empty $served) }}
  {{- if or (eq $reason "always") (get $.Values $reason) }}
    {{- range $where, $rules := $rulesByNamespace }}
      {{- range $namespace := ternary $served (list ($where | replace "gopf-slot-release-namespace" $.Release.Namespace)) (eq $where "gopf-slot-served") }}
        {{- $role := get $roles $namespace | default dict }}
        {{- $_ := set $roles $namespace $role }}
        {{- range $rules }}
          {{- $target := printf "%s %s %s %s" (join "" .nonResourceURLs) (join "" .apiGroups) (join "" .resources) (join "" .resourceNames) }}
          {{- $rule := get $role $target | default (deepCopy .) }}
          {{- $_ := set $role $target (set $rule "verbs" (concat $rule.verbs .verbs | uniq | sortAlpha)) }}
        {{- end }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{- $name := printf "%s:%s" $data.name .Release.Namespace }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" $data.name "namespace" .Release.Namespace) }}
{{- range $namespace, $role := $roles }}
  {{- $rules := list }}
  {{- range $target, $rule := $role }}
    {{- if .resourceNames }}
      {{- /* What is granted on every object needs no rule for one. */}}
      {{- range dig (trimSuffix (first .resourceNames) $target) "verbs" list $role }}{{ $_ := set $rule "verbs" (without $rule.verbs .) }}{{ end }}
    {{- end }}
    {{- if .verbs }}{{ $rules = append $rules . }}{{ end }}
  {{- end }}
  {{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
  {{- $metadata := dict "name" $name "labels" $data.labels }}
  {{- include "CHART.set" (list $metadata (dict "namespace" $namespace)) }}
  {{- $ref := dict "apiGroup" "rbac.authorization.k8s.io" "kind" $kind "name" $name }}
  {{- include "CHART.print" (list $ (dict "apiVersion" "rbac.authorization.k8s.io/v1" "kind" $kind "metadata" $metadata "rules" $rules)) }}
  {{- include "CHART.print" (list $ (dict "apiVersion" "rbac.authorization.k8s.io/v1" "kind" (print $kind "Binding") "metadata" $metadata "roleRef" $ref "subjects" $subjects)) }}
{{- end }}
