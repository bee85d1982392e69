#!/bin/sh
# Refuses a labelled ConfigMap that has no data.
set -eu

if [ "${1-}" = --config ]; then
  cat <<'YAML'
configVersion: v1
kubernetesValidating:
- name: refuse-empty.example.com
  labelSelector: {matchLabels: {example.com/counted: "true"}}
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}
YAML
  exit
fi

jq '{allowed: (.[0].review.request.object.data | length > 0), message: "a counted ConfigMap needs at least one key"}' \
  "$BINDING_CONTEXT_PATH" >"$VALIDATING_RESPONSE_PATH"
