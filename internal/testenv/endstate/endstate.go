// Package endstate describes a set of objects without what is bound to differ
// between two runs of one scenario, and compares such descriptions.
package endstate

import (
	"cmp"
	"encoding/base64"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/object/names"
)

var (
	uuids = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	times = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)`)
)

// Normalizer knows what is particular to one run.
type Normalizer struct {
	Namespace string
	// Generated maps each name that the server made up to its prefix.
	Generated map[string]string
	// Owners are the tags of things outside, which follow from the namespace.
	Owners []string
}

// Text puts placeholders for the namespace, generated names, owner tags, UUIDs and times.
func (n Normalizer) Text(text string) string {
	// A generated name may be in the prefix of another, so the longest goes first.
	for _, name := range slices.SortedFunc(maps.Keys(n.Generated), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		text = strings.ReplaceAll(text, name, n.Generated[name]+"*")
	}
	for _, tag := range n.Owners {
		text = strings.ReplaceAll(text, tag, "<owner>")
	}
	text = strings.ReplaceAll(text, n.Namespace, "<namespace>")
	return times.ReplaceAllString(uuids.ReplaceAllString(text, "<uid>"), "<time>")
}

// State maps a title to the things that bear it. Generated names make them several.
type State map[string][]fields

// fields maps the path of each leaf to its values.
type fields map[string][]string

// AddObject adds an object, less the ignored paths.
func (s State) AddObject(n Normalizer, object *unstructured.Unstructured, ignored []fieldpath.Path) {
	doc := jsondoc.Copy(object.Object)
	for _, path := range ignored {
		path.Delete(doc)
	}
	tidyMetadata(jsondoc.Child(doc, "metadata"))
	tidyStatus(jsondoc.Child(doc, "status"), object.GetGeneration())
	switch object.GetAPIVersion() + " " + object.GetKind() {
	case "v1 Service":
		tidyService(jsondoc.Child(doc, "spec"))
	case "v1 Secret":
		decodeValues(jsondoc.Child(doc, "data"))
	}
	s.AddValue(n, object.GetKind()+" "+strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/"), doc)
}

// AddValue adds decoded JSON.
func (s State) AddValue(n Normalizer, title string, value any) {
	leaves := fields{}
	leaves.add(n, nil, value)
	title = n.Text(title)
	s[title] = append(s[title], leaves)
	slices.SortFunc(s[title], func(a, b fields) int { return cmp.Compare(jsondoc.Text(a), jsondoc.Text(b)) })
}

func tidyMetadata(metadata jsondoc.Doc) {
	for _, key := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
		delete(metadata, key)
	}
	maps.DeleteFunc(jsondoc.Child(metadata, "annotations"), func(key string, _ any) bool {
		return strings.HasSuffix(key, names.Operator("").Ledger()) || strings.HasSuffix(key, names.Operator("").Retry())
	})
	if finalizers, ok := metadata["finalizers"].([]any); ok {
		slices.SortFunc(finalizers, func(a, b any) int { return cmp.Compare(jsondoc.Text(a), jsondoc.Text(b)) })
	}
}

func tidyStatus(status jsondoc.Doc, generation int64) {
	delete(status, names.StatusField)
	if observed, ok := status["observedGeneration"]; ok {
		status["observedGeneration"] = "<behind>"
		if jsondoc.Equal(observed, generation) {
			status["observedGeneration"] = "<current>"
		}
	}
	conditions, _ := status["conditions"].([]any)
	byType := jsondoc.Doc{}
	for _, item := range conditions {
		condition, _ := item.(jsondoc.Doc)
		conditionType, ok := condition["type"].(string)
		if !ok || byType[conditionType] != nil {
			return
		}
		delete(condition, "observedGeneration")
		byType[conditionType] = condition
	}
	if len(conditions) > 0 {
		status["conditions"] = byType
	}
}

func tidyService(spec jsondoc.Doc) {
	if spec["clusterIP"] != "None" {
		delete(spec, "clusterIP")
		delete(spec, "clusterIPs")
	}
	delete(spec, "healthCheckNodePort")
	ports, _ := spec["ports"].([]any)
	for _, port := range ports {
		port, _ := port.(jsondoc.Doc)
		delete(port, "nodePort")
	}
}

// decodeValues lets Text find a namespace in, say, a connection string.
func decodeValues(data jsondoc.Doc) {
	for key, value := range data {
		text, _ := value.(string)
		if decoded, err := base64.StdEncoding.DecodeString(text); err == nil && utf8.Valid(decoded) {
			data[key] = string(decoded)
		}
	}
}
