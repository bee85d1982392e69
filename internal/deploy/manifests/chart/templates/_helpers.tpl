{{/* Each template starts from objects.yaml, where words that start with gopf-slot stand for what the release decides. */}}

{{/* Prints (list $ object). Helm strikes one phrase from all output, so an object that has it is printed as JSON, which escapes it. */}}
{{- define "CHART.print" }}
  {{- $root := first . }}
  {{- $object := last . }}
  {{- include "CHART.add" (list $object.metadata "labels" $root.Values.labels) }}
  {{- $json := toJson $object | replace "gopf-slot-release-namespace" $root.Release.Namespace }}
  {{- $yaml := fromJson $json | toYaml }}
---
{{ ternary $json $yaml (contains "<no value>" $yaml) }}
{{- end }}

{{/* Adds to a map in (list parent key entries). The entries that it has stay, since selectors rely on them. */}}
{{- define "CHART.add" }}
  {{- $parent := first . }}
  {{- $key := index . 1 }}
  {{- with last . }}
    {{- $_ := set $parent $key (merge (get $parent $key | default dict) .) }}
  {{- end }}
{{- end }}

{{/* Appends to a list in (list parent key identity items). An item takes the place of one with the same identity. */}}
{{- define "CHART.append" }}
  {{- $parent := first . }}
  {{- $key := index . 1 }}
  {{- $identity := index . 2 }}
  {{- range $item := last . }}
    {{- $items := list }}
    {{- range get $parent $key | default list }}
      {{- $items = append $items (ternary $item . (eq (get . $identity) (get $item $identity))) }}
    {{- end }}
    {{- $_ := set $parent $key (append $items $item | uniq) }}
  {{- end }}
{{- end }}

{{/* Sets the fields in (list parent fields), and removes those that are empty. */}}
{{- define "CHART.set" }}
  {{- $parent := first . }}
  {{- range $key, $value := last . }}
    {{- if $value }}{{ $_ := set $parent $key $value }}{{ else }}{{ $_ := unset $parent $key }}{{ end }}
  {{- end }}
{{- end }}

{{/* Gives, as JSON, the patterns that bring namespaces in, those that leave them out, and their names if those are fixed. */}}
{{- define "CHART.scope" }}
  {{- $include := list }}
  {{- $exclude := list }}
  {{- range join "," .Values.namespaces | nospace | splitList "," | compact }}
    {{- if hasPrefix "!" . }}{{ $exclude = append $exclude (trimPrefix "!" .) }}{{ else }}{{ $include = append $include . }}{{ end }}
  {{- end }}
  {{- $include = uniq $include | sortAlpha }}
  {{- $in := join "|" $include | replace "*" ".*" | replace "?" "." }}
  {{- $out := join "|" $exclude | replace "*" ".*" | replace "?" "." }}
  {{- $names := list }}
  {{- if and $in (not (contains "." $in)) }}
    {{- range $include }}
      {{- if not (regexMatch (printf "^(%s)$" $out) .) }}{{ $names = append $names . }}{{ end }}
    {{- end }}
    {{- if not $names }}{{ fail "namespaces leaves out every namespace that it names: remove a \"!\" pattern" }}{{ end }}
  {{- end }}
  {{- dict "include" $in "exclude" $out "names" $names | toJson }}
{{- end }}

{{/* Gives namespaceSelector as the JSON of a LabelSelector, which cannot compare numbers. */}}
{{- define "CHART.selector" }}
  {{- $operators := dict "=" "In" "==" "In" "in" "In" "!=" "NotIn" "notin" "NotIn" }}
  {{- $byKey := dict }}
  {{- range regexFindAll `[^,(]+(\([^)]*\))?` (.Values.namespaceSelector | default "") -1 }}
    {{- $key := regexFind `[\w./-]+` . }}
    {{- $rest := splitn $key 2 . }}
    {{- $operator := regexFind `^(==|=|!=|in|notin)` (trim $rest._1) }}
    {{- $expression := dict "key" $key "operator" (ternary "DoesNotExist" "Exists" (contains "!" $rest._0)) }}
    {{- if $operator }}
      {{- $values := nospace $rest._1 | trimPrefix $operator | trimAll "()" | splitList "," | uniq | sortAlpha }}
      {{- $expression = dict "key" $key "operator" (get $operators $operator) "values" $values }}
    {{- else if and (trim $rest._1) (not (regexMatch `^ *[<>] *\d+ *$` $rest._1)) }}
      {{- fail "namespaceSelector is not a label selector: write it like \"team=a\" or \"tier in (gold,silver)\"" }}
    {{- end }}
    {{- if or $operator (not (trim $rest._1)) }}
      {{- $_ := set $byKey $key (append (get $byKey $key | default list) $expression) }}
    {{- end }}
  {{- end }}
  {{- $expressions := list }}
  {{- range $byKey }}{{ $expressions = concat $expressions . }}{{ end }}
  {{- ternary dict (dict "matchExpressions" $expressions) (empty $expressions) | toJson }}
{{- end }}
