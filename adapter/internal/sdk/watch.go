// Package sdk holds what the Operator SDK's Helm and Ansible operators have in
// common: the watches file, the marks of ownership, and the period.
package sdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/adapt"
)

// Request is a call for an object of a watched kind.
type Request = handler.Request[unstructured.Unstructured]

// Kind names a kind in a watches file.
type Kind struct {
	Group   string `json:"group"`
	Version string `json:"version"`
	Kind    string `json:"kind"`
}

// GVK is the kind in Kubernetes' own type.
func (k Kind) GVK() schema.GroupVersionKind { return schema.GroupVersionKind(k) }

// Watch is the part of an entry that both operators have.
type Watch struct {
	Kind
	Selector                *metav1.LabelSelector `json:"selector"`
	ReconcilePeriod         string                `json:"reconcilePeriod"`
	WatchDependentResources *bool                 `json:"watchDependentResources"`

	// Section is the entry as its file has it.
	Section adapt.Section

	period   time.Duration
	selector labels.Selector
	// versions are the watches of the kind, this one included, in the file's order.
	versions []*Watch
}

func (w *Watch) common() *Watch { return w }

// Entry is a pointer to a struct that embeds Watch.
type Entry[T any] interface {
	*T
	common() *Watch
}

// ReadWatches decodes the text of the file at path, and has prepare check each entry.
func ReadWatches[T any, E Entry[T]](path string, text []byte, prepare func(E) error) ([]E, error) {
	documents, err := adapt.Documents(path, text)
	if err != nil {
		return nil, err
	}
	var entries []E
	var problems []error
	byKind := map[schema.GroupKind][]*Watch{}
	for _, document := range documents {
		if _, isList := document.Value.([]any); !isList {
			problems = append(problems, document.Locate(errors.New(`the watches must be a list: begin each with "- "`)))
		}
		for _, item := range document.Items() {
			decoded, err := adapt.DecodeLoosely[T](item.Value)
			entry := E(&decoded)
			w := entry.common()
			kind := w.GVK().GroupKind()
			if w.Section = item; err == nil {
				err = errors.Join(w.check(byKind[kind]), prepare(entry))
			}
			problems = append(problems, item.Locate(err))
			if !slices.ContainsFunc(byKind[kind], w.repeats) {
				entries, byKind[kind] = append(entries, entry), append(byKind[kind], w)
			}
		}
	}
	for _, entry := range entries {
		entry.common().versions = byKind[entry.common().GVK().GroupKind()]
	}
	if err := errors.Join(problems...); err != nil || len(entries) > 0 {
		return entries, err
	}
	return nil, fmt.Errorf("%s has no watch: add a list item with a group, version and kind", path)
}

// repeats reports whether a watch would do the same to the same objects as another.
func (w *Watch) repeats(other *Watch) bool {
	butVersion := func(w *Watch) map[string]any {
		fields, _ := w.Section.Value.(map[string]any)
		fields = maps.Clone(fields)
		delete(fields, "version")
		return fields
	}
	return reflect.DeepEqual(butVersion(w), butVersion(other))
}

func (w *Watch) check(earlier []*Watch) (err error) {
	switch {
	case w.Version == "" || w.Kind.Kind == "":
		return errors.New("it needs a version and a kind")
	case slices.ContainsFunc(earlier, func(other *Watch) bool { return other.Kind == w.Kind }):
		return adapt.At(errors.New("an earlier watch has the same kind and version: remove one"), "kind")
	}
	if w.period, err = time.ParseDuration(cmp.Or(w.ReconcilePeriod, "0")); err != nil || w.period < 0 {
		return adapt.At(fmt.Errorf("%q is not a duration: write one like 30s or 10m", w.ReconcilePeriod), "reconcilePeriod")
	}
	w.selector, err = metav1.LabelSelectorAsSelector(cmp.Or(w.Selector, &metav1.LabelSelector{}))
	return adapt.At(err, "selector")
}

// YieldToEarlier returns the filters that leave an object to the watch of another version, if that comes first.
func (w *Watch) YieldToEarlier() (filters []handler.Option) {
	for _, earlier := range w.versions[:slices.Index(w.versions, w)] {
		filters = append(filters, handler.When(func(o *unstructured.Unstructured) bool { return !earlier.selector.Matches(labels.Set(o.GetLabels())) }))
	}
	return filters
}

// View returns a copy of a request's object, in the watch's version.
func (w *Watch) View(ctx context.Context, r *Request) (*unstructured.Unstructured, error) {
	o := r.Object.DeepCopy()
	if w == w.versions[0] {
		return o, nil
	}
	o.SetGroupVersionKind(w.GVK())
	// One that is gone can no longer be converted.
	if err := r.Client.Get(ctx, client.ObjectKeyFromObject(o), o); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("read the object in %s: %w", w.Version, err)
	}
	return o, nil
}

// Never stands for no period or time limit, where one has to be given.
const Never = 100 * 365 * 24 * time.Hour

// Period is the time between passes over an object: its annotation's, the watch's, or the fallback.
func (w *Watch) Period(o *unstructured.Unstructured, annotation string, fallback time.Duration) (time.Duration, error) {
	text := o.GetAnnotations()[annotation]
	own, err := time.ParseDuration(cmp.Or(text, "0"))
	switch {
	case err != nil || own < 0:
		return 0, handler.Permanent(fmt.Errorf("the annotation %s is %q: write a duration like 30s or 10m", annotation, text))
	case text != "" && own == 0:
		return Never, nil
	}
	return max(cmp.Or(own, w.period, fallback), time.Second), nil
}

// On reads a setting that is true unless it is turned off.
func On(setting *bool) bool { return setting == nil || *setting }

// Locate finds a path from a watches file, beside that file or else in the working directory.
func Locate(watchesFile, path string) (string, error) {
	found := path
	if beside := filepath.Join(filepath.Dir(watchesFile), path); !filepath.IsAbs(path) {
		if _, err := os.Stat(beside); err == nil {
			found = beside
		}
	}
	if _, err := os.Stat(found); err != nil {
		return "", fmt.Errorf("%w: give a path that is absolute, or relative to the watches file", err)
	}
	return filepath.Abs(found)
}
