package kopf

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
)

// State is what one Kopf operator has stored on one object, besides its finalizer.
type State struct {
	settings *Settings
	kind     *registry.Kind
	object   *object.Object
	// suffix ends every id on this object.
	suffix      string
	annotations map[string]string
	status      jsondoc.Doc
}

// Find picks out the operator's state. It decodes nothing if there is no sign of any.
func (s *Settings) Find(kind *registry.Kind, o *object.Object) State {
	state := State{settings: s, kind: kind, object: o}
	if field := s.statusField(); field != "" {
		state.status, _ = jsondoc.ParseValue(o.Field(fieldpath.Path{"status", field})).(jsondoc.Doc)
	}
	raw := o.Field(fieldpath.Path{"metadata", "annotations"})
	if !strings.Contains(raw, s.prefix()) && !strings.Contains(raw, s.progressPrefix()) {
		return state
	}
	if kind.GVK.Kind == "ReplicaSet" && gjson.Get(o.Field(fieldpath.Path{"metadata", "ownerReferences"}), `#(kind=="Deployment")`).Exists() {
		state.suffix = ownedSuffix
	}
	for key, value := range o.Annotations() {
		if state.owns(key, value) {
			if state.annotations == nil {
				state.annotations = map[string]string{}
			}
			state.annotations[key] = value
		}
	}
	return state
}

// owns tells Kopf's annotations from those that people keep under the same prefix.
func (s State) owns(key, value string) bool {
	prefix, name, _ := strings.Cut(key, "/")
	switch {
	case prefix != s.settings.prefix() && prefix != s.settings.progressPrefix():
		return false
	case name == "kopf-managed":
		return s.suffix == "" // a ReplicaSet's would be copied back from its Deployment
	case slices.Contains(s.handledKeys(), key) || slices.Contains(s.progressKeys("touch-dummy"), key):
		return true
	case (prefix == defaultPrefix || strings.HasPrefix(value, `{"started":`)) && strings.HasSuffix(name, s.suffix):
		return true
	}
	// A damaged record is known only by its key.
	return (prefix == defaultPrefix || strings.Contains(value, `"started"`) || strings.Contains(value, `"purpose"`)) && s.isProgressKey(key)
}

func (s State) isProgressKey(key string) bool {
	return slices.ContainsFunc(s.kind.Handlers, func(h *registry.Handler) bool {
		return slices.ContainsFunc(s.settings.idsOf(h), func(id string) bool { return slices.Contains(s.progressKeys(id), key) })
	})
}

func (s State) handledKeys() []string {
	return annotationKeys(s.settings.prefix(), s.settings.handledKey()+s.suffix)
}

func (s State) progressKeys(id string) []string {
	return annotationKeys(s.settings.progressPrefix(), id+s.suffix)
}

// IsEmpty reports whether there is nothing to read or remove.
func (s State) IsEmpty() bool { return s.annotations == nil && s.StatusRemoval() == nil }

// AnnotationRemoval is the patch that removes the annotations, or nil if there are none.
func (s State) AnnotationRemoval() jsondoc.Doc {
	if s.annotations == nil {
		return nil
	}
	removed := jsondoc.Doc{}
	for key := range s.annotations {
		removed[key] = nil
	}
	return jsondoc.Doc{"metadata": jsondoc.Doc{"annotations": removed}}
}

// StatusRemoval is the patch to status that removes Kopf's field, or nil if there is
// none. Whatever else is kept in that field stays.
func (s State) StatusRemoval() jsondoc.Doc {
	removed := jsondoc.Doc{}
	for key := range s.status {
		if key == "progress" || key == "dummy" || key == s.settings.handledKey() {
			removed[key] = nil
		}
	}
	switch {
	case s.status != nil && len(removed) == len(s.status):
		return jsondoc.Doc{s.settings.statusField(): nil}
	case len(removed) > 0:
		return jsondoc.Doc{s.settings.statusField(): removed}
	}
	return nil
}

// lookUp returns the first of the annotations that is there, or else a value in
// Kopf's field of the status, with the place that it came from.
func (s State) lookUp(keys []string, inStatus ...string) (text, place string) {
	for _, key := range keys {
		if value, found := s.annotations[key]; found {
			return value, "the annotation " + key
		}
	}
	value, _ := fieldpath.Path(inStatus).Get(s.status)
	if value == nil {
		return "", ""
	}
	place = append(fieldpath.Path{"status", s.settings.statusField()}, inStatus...).String()
	if text, isText := value.(string); isText {
		return text, place
	}
	return jsondoc.Text(value), place
}
