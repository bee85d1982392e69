package object

import (
	"strings"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/object/names"
)

// Essence is the JSON of what people ask for: everything but apiVersion, kind,
// metadata and status, plus the labels and annotations that no machine keeps.
func (o *Object) Essence() string {
	o = o.Unpacked()
	size := len(o.text) - int(o.metadata.end-o.metadata.start) - int(o.status.end-o.status.start)
	return view(o.appendEssence(make([]byte, 0, size)))
}

func (o *Object) appendEssence(to []byte) []byte {
	to = append(to, '{')
	to = appendUnlessEmpty(to, `"metadata"`, func(to []byte) []byte {
		for section := range entries(o.text, o.metadata) {
			if section.name == "labels" || section.name == "annotations" {
				to = appendUnlessEmpty(to, section.key.in(o.text), func(to []byte) []byte { return o.appendKeptByPeople(to, section.value) })
			}
		}
		return to
	})
	for e := range entries(o.text, o.whole(), o.metadata, o.status) {
		if !outsideEssence(e.name) {
			to = append(appendKey(to, e.key.in(o.text)), e.value.in(o.text)...)
		}
	}
	return append(to, '}')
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

func (o *Object) appendKeptByPeople(to []byte, all span) []byte {
	var kopfPrefixes map[string]bool
	for e := range entries(o.text, all) {
		if !keptByMachine(e.name) && !o.isKopfProgress(all, e, &kopfPrefixes) {
			to = append(appendKey(to, e.key.in(o.text)), e.value.in(o.text)...)
		}
	}
	return to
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
// where people may keep annotations too. marked is filled in when it is first needed.
func (o *Object) isKopfProgress(annotations span, e entry, marked *map[string]bool) bool {
	if !strings.HasPrefix(e.value.in(o.text), `"{\"started\":`) {
		return false
	}
	if *marked == nil {
		*marked = map[string]bool{}
		for other := range entries(o.text, annotations) {
			if prefix, isMark := strings.CutSuffix(other.name, "/kopf-managed"); isMark {
				(*marked)[prefix] = true
			}
		}
	}
	prefix, _, _ := strings.Cut(e.name, "/")
	return strings.HasPrefix(prefix, "kopf.") || (*marked)[prefix]
}

// appendKey starts a member of the JSON object that is open at the end of to.
func appendKey(to []byte, key string) []byte {
	if to[len(to)-1] != '{' {
		to = append(to, ',')
	}
	return append(append(to, key...), ':')
}

// appendUnlessEmpty adds a member that is an object, if fill puts anything in it.
func appendUnlessEmpty(to []byte, key string, fill func([]byte) []byte) []byte {
	filled := fill(append(appendKey(to, key), '{'))
	if filled[len(filled)-1] == '{' {
		return filled[:len(to)]
	}
	return append(filled, '}')
}
