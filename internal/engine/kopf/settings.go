// Package kopf reads the state that a Kopf operator left on an object, and says
// how to remove it.
package kopf

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
)

const defaultPrefix = "kopf.zalando.org"

// Settings describe the Kopf operator. An empty field stands for Kopf's default.
type Settings struct {
	// Prefix is that of the handled state, and of the progress unless ProgressPrefix is set.
	Prefix, ProgressPrefix string
	Finalizer              string
	HandledKey             string
	StatusField            string
	// Handlers gives our ids for each of Kopf's. An empty id drops a handler.
	Handlers map[string][]string
	// Ignored are the paths that Kopf left out of its handled state.
	Ignored []string
}

func (s *Settings) prefix() string         { return cmp.Or(s.Prefix, defaultPrefix) }
func (s *Settings) progressPrefix() string { return cmp.Or(s.ProgressPrefix, s.prefix()) }
func (s *Settings) handledKey() string     { return cmp.Or(s.HandledKey, "last-handled-configuration") }

// FinalizerName is the Kopf operator's finalizer.
func (s *Settings) FinalizerName() string {
	return cmp.Or(s.Finalizer, defaultPrefix+"/KopfFinalizerMarker")
}

// statusField is empty if status is not to be read: to an operator with a prefix
// of its own, status.kopf may be another's.
func (s *Settings) statusField() string {
	if s.StatusField == "" && s.prefix() == defaultPrefix {
		return "kopf"
	}
	return s.StatusField
}

// Validate reports every mistake in the settings.
func (s *Settings) Validate(kinds []*registry.Kind) error {
	var problems []error
	mistake := func(format string, args ...any) {
		problems = append(problems, fmt.Errorf("TakeOverKopf: "+format, args...))
	}
	for _, prefix := range []string{s.Prefix, s.ProgressPrefix} {
		if prefix != "" && len(validation.IsDNS1123Subdomain(prefix)) > 0 {
			mistake("%q is not a prefix: write it like %q, with no slash", prefix, defaultPrefix)
		}
	}
	if len(validation.IsQualifiedName(s.FinalizerName())) > 0 {
		mistake("%q is not a finalizer: copy it from an object's metadata.finalizers", s.Finalizer)
	}
	if slices.Contains([]string{names.StatusField, "conditions"}, s.StatusField) || strings.Contains(s.StatusField, ".") {
		mistake("%q cannot be Kopf's field in status: give its one key there, such as \"kopf\"", s.StatusField)
	}
	for _, text := range s.Ignored {
		if _, err := fieldpath.Parse(text); err != nil {
			mistake("%w", err)
		}
	}
	for _, theirs := range slices.Sorted(maps.Keys(s.Handlers)) {
		for _, ours := range s.Handlers[theirs] {
			if ours != "" && !slices.ContainsFunc(kinds, func(k *registry.Kind) bool { return k.Handler(ours) != nil }) {
				mistake("Kopf's %q is mapped to %q, but no handler has that id: correct it, or map to \"\" if the handler is gone", theirs, ours)
			}
		}
	}
	// A result there would be removed as Kopf's after every call.
	for _, kind := range kinds {
		for _, h := range kind.Handlers {
			if len(h.ResultPath) > 0 && h.ResultPath[0] == s.statusField() {
				mistake("%s: handler %q would put its result in status.%s, which is Kopf's: choose another id or ResultAt", h.Source, h.ID, s.statusField())
			}
		}
	}
	return errors.Join(problems...)
}

// idsOf lists the ids that Kopf may have known a handler by.
func (s *Settings) idsOf(h *registry.Handler) (ids []string) {
	for _, theirs := range slices.Sorted(maps.Keys(s.Handlers)) {
		if slices.Contains(s.Handlers[theirs], h.ID) {
			ids = append(ids, theirs)
		}
	}
	suffixes := []string{""}
	for _, path := range h.Fields {
		suffixes = append(suffixes, fieldSuffix(path))
	}
	for _, condition := range h.Filter.Fields {
		suffixes = append(suffixes, fieldSuffix(condition.Path))
	}
	for _, id := range append([]string{h.ID}, h.Formerly...) {
		for _, suffix := range suffixes {
			if _, mapped := s.Handlers[id+suffix]; !mapped {
				ids = append(ids, id+suffix)
			}
		}
	}
	return ids
}

// fieldSuffix is what Kopf adds to the id of a handler that names a field.
func fieldSuffix(path fieldpath.Path) string { return "/" + strings.Join(path, ".") }
