package object

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/gopf-dev/gopf/internal/fieldpath"
	"github.com/gopf-dev/gopf/internal/names"
)

// Essence is the JSON of what people ask for: everything but apiVersion, kind,
// metadata and status, plus the labels and annotations that no machine keeps.
func (o *Object) Essence() string {
	var body, metadata members
	body.Grow(len(o.text) - int(o.metadata.end-o.metadata.start) - int(o.status.end-o.status.start) + 64)
	o.section(o.metadata).ForEach(func(key, value gjson.Result) bool {
		if key.Str == "labels" || key.Str == "annotations" {
			metadata.add(key.Raw, keptByPeople(value))
		}
		return true
	})
	body.add(`"metadata"`, metadata.close())
	gjson.Parse(o.text).ForEach(func(key, value gjson.Result) bool {
		if !outsideEssence(key.Str) {
			body.add(key.Raw, value.Raw)
		}
		return true
	})
	if body.Len() == 0 {
		return "{}"
	}
	return body.close()
}

// InEssence reports whether the value at a path is part of the essence.
func InEssence(path fieldpath.Path) bool {
	if path[0] != "metadata" {
		return !outsideEssence(path[0])
	}
	if len(path) == 1 || path[1] != "labels" && path[1] != "annotations" {
		return false
	}
	return len(path) == 2 || !keptByMachine(path[2])
}

func outsideEssence(topLevelKey string) bool {
	return topLevelKey == "apiVersion" || topLevelKey == "kind" || topLevelKey == "metadata" || topLevelKey == "status"
}

func keptByPeople(all gjson.Result) string {
	var kept members
	if all.IsObject() {
		all.ForEach(func(key, value gjson.Result) bool {
			if !keptByMachine(key.Str) && !isKopfProgress(all, key.Str, value.Str) {
				kept.add(key.Raw, value.Raw)
			}
			return true
		})
	}
	return kept.close()
}

func keptByMachine(key string) bool {
	switch key {
	case "kubectl.kubernetes.io/last-applied-configuration",
		"deployment.kubernetes.io/revision", "deployment.kubernetes.io/revision-history":
		return true
	}
	prefix, name, _ := strings.Cut(key, "/")
	return names.IsKey(key) ||
		prefix == "kopf.zalando.org" || strings.HasSuffix(prefix, ".kopf.zalando.org") ||
		name == "kopf-managed" || strings.HasPrefix(name, "last-handled-configuration") || strings.HasPrefix(name, "touch-dummy")
}

// isKopfProgress spots a handler's record under a Kopf operator's own prefix,
// where people may keep annotations too.
func isKopfProgress(annotations gjson.Result, key, value string) bool {
	if !strings.HasPrefix(value, `{"started":`) {
		return false
	}
	prefix, _, _ := strings.Cut(key, "/")
	return strings.HasPrefix(prefix, "kopf.") || member(annotations, prefix+"/kopf-managed").Exists()
}

// members builds a JSON object from raw keys and values, leaving out empty text.
type members struct{ strings.Builder }

func (m *members) add(key, value string) {
	if value == "" {
		return
	}
	if m.Len() == 0 {
		m.WriteByte('{')
	} else {
		m.WriteByte(',')
	}
	m.WriteString(key)
	m.WriteByte(':')
	m.WriteString(value)
}

func (m *members) close() string {
	if m.Len() > 0 {
		m.WriteByte('}')
	}
	return m.String()
}
