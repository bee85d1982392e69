package main

import (
	"strings"
	"testing"
)

func TestApplySchemaDefaultsAndValidates(t *testing.T) {
	t.Parallel()
	cmd := gopf(t, "apply-schema")
	cmd.Stdin = strings.NewReader(`
{"name": "v1", "schema": {"type": "object", "properties": {
	"size": {"type": "integer", "default": 9007199254740993, "x-kubernetes-validations": [{"rule": "self > 1"}]},
	"tags": {"type": "array", "x-kubernetes-list-type": "set", "items": {"type": "string", "maxLength": 1}}}}}
{"name": "v1", "object": {}}
{"name": "v1", "object": {"size": 1}}
{"name": "v1", "object": {"size": 2, "tags": ["aa", "aa"]}}
{"name": "v2", "object": {}}`)
	out, err := cmd.Output()
	must(t, err)
	replies := strings.Split(string(out), "\n")
	for i, want := range []string{`{}`, `{"object":{"size":9007199254740993}}`, `"size: Invalid value: failed rule`, `["tags[]: Duplicate value","tags[]: Too long`, `no schema is named`} {
		if !strings.Contains(replies[i], want) {
			t.Errorf("reply %d is %s, and lacks %s", i, replies[i], want)
		}
	}
}
