// Package sdk holds what the Operator SDK's Helm and Ansible operators have in
// common: the watches file, the marks of ownership, and the period.
package sdk

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gopf-dev/gopf/adapter/internal/config"
	"github.com/gopf-dev/gopf/handler"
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

	period   time.Duration
	selector string
}

func (w *Watch) common() *Watch { return w }

// Entry is a pointer to a struct that embeds Watch.
type Entry[T any] interface {
	*T
	common() *Watch
}

// ReadWatches decodes the text of the file at path, and has prepare check each entry.
func ReadWatches[T any, E Entry[T]](path string, text []byte, prepare func(E) error) ([]E, error) {
	documents, err := config.Decode[[]T](text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var entries []E
	var problems []error
	seen := map[schema.GroupKind]bool{}
	for _, document := range documents {
		for i := range document {
			entry := E(&document[i])
			entries = append(entries, entry)
			kind := entry.common().GVK().GroupKind()
			for _, err := range []error{entry.common().check(seen[kind]), prepare(entry)} {
				if err != nil {
					problems = append(problems, fmt.Errorf("%s: watch %d (%s): %w", path, len(entries), kind, err))
				}
			}
			seen[kind] = true
		}
	}
	if len(entries) == 0 {
		return nil, fmt.Errorf("%s has no watch: add a list item with a group, version and kind", path)
	}
	return entries, errors.Join(problems...)
}

func (w *Watch) check(repeated bool) (err error) {
	switch {
	case w.Version == "" || w.Kind.Kind == "":
		return errors.New("it needs a version and a kind")
	case repeated:
		return errors.New("an earlier watch has the same kind: remove one")
	}
	if w.period, err = time.ParseDuration(cmp.Or(w.ReconcilePeriod, "0")); err != nil || w.period < 0 {
		return fmt.Errorf("reconcilePeriod %q is not a duration: write one like 30s or 10m", w.ReconcilePeriod)
	}
	if w.Selector != nil {
		selector, err := metav1.LabelSelectorAsSelector(w.Selector)
		if err != nil {
			return fmt.Errorf("selector: %w", err)
		}
		w.selector = selector.String()
	}
	return nil
}

// Open opens the watch's kind.
func (w *Watch) Open(op handler.Registry, opts ...handler.Option) *handler.Kind[unstructured.Unstructured] {
	if w.selector != "" {
		opts = append(opts, handler.Selector(w.selector))
	}
	return handler.For[unstructured.Unstructured](op, w.GVK().GroupVersion().String(), w.Kind.Kind, opts...)
}

// Period is the time between passes over an object: its annotation's, the watch's, or the fallback.
func (w *Watch) Period(o *unstructured.Unstructured, annotation string, fallback time.Duration) (time.Duration, error) {
	text := o.GetAnnotations()[annotation]
	own, err := time.ParseDuration(cmp.Or(text, "0"))
	if err != nil || own < 0 {
		return 0, handler.Permanent(fmt.Errorf("the annotation %s is %q: write a duration like 30s or 10m", annotation, text))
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
