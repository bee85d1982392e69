#!/bin/sh
# Notes on each labelled ConfigMap how many keys it has. Run the hooks with:
#
#   gopf run shell --hooks examples/hooks/shell
#   kubectl apply -f examples/hooks/shell/sample.yaml
set -eu

if [ "${1-}" = --config ]; then
  cat <<'YAML'
configVersion: v1
kubernetes:
- name: counted
  kind: ConfigMap
  labelSelector: {matchLabels: {example.com/counted: "true"}}
  executeHookOnEvent: [Added, Modified]
  jqFilter: .data | length
YAML
  exit
fi

# A Synchronization has a list of objects, and an Event has one.
jq '.[] | (.objects // [.])[] | {
  operation: "MergePatch", kind: "ConfigMap", ignoreMissingObject: true,
  namespace: .object.metadata.namespace, name: .object.metadata.name,
  mergePatch: {metadata: {annotations: {"example.com/keys": (.filterResult | tostring)}}}
}' "$BINDING_CONTEXT_PATH" >"$KUBERNETES_PATCH_PATH"
echo '{"name": "key_counts_total", "add": 1}' >"$METRICS_PATH"
