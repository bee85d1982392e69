package engine

import (
	"context"
	"maps"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/gopf-dev/gopf/internal/kube/watcher"
	"github.com/gopf-dev/gopf/internal/object"
)

// selection follows which namespaces have the labels of the NamespaceSelector. Objects
// in the others are still watched, since one that has our finalizer is owed its clean-up.
type selection struct {
	engine  *Engine
	watcher *watcher.Watcher
	listed  chan struct{}
	// names holds the namespaces that match.
	names sync.Map
}

func newSelection(e *Engine) *selection {
	s := &selection{engine: e, listed: make(chan struct{})}
	s.watcher = watcher.New(watcher.Options{
		Cluster: e.cluster, Parser: object.Parser{Operator: e.Name, Kind: corev1.SchemeGroupVersion.WithKind("Namespace")},
		Selector: e.NamespaceSelector, Sink: s, Log: e.Log.WithValues("kind", "Namespace"), Listed: sync.OnceFunc(func() { close(s.listed) }),
	})
	return s
}

// serves reports whether a namespace has the labels. Cluster-scoped objects need none.
func (e *Engine) serves(namespace string) bool {
	if e.selection == nil || namespace == "" {
		return true
	}
	_, matches := e.selection.names.Load(namespace)
	return matches
}

// Event is part of watcher.Sink.
func (s *selection) Event(_ context.Context, eventType watch.EventType, o *object.Object) {
	s.apply(map[string]bool{strings.Clone(o.Name): eventType != watch.Deleted})
}

// Replace is part of watcher.Sink.
func (s *selection) Replace(_ context.Context, listing watcher.Listing) {
	matches := map[string]bool{}
	for name := range s.names.Range {
		matches[name.(string)] = false
	}
	for _, o := range listing.Objects {
		matches[strings.Clone(o.Name)] = true
	}
	s.apply(matches)
}

func (s *selection) apply(matches map[string]bool) {
	maps.DeleteFunc(matches, func(name string, match bool) bool { return match == s.engine.serves(name) })
	for name, match := range matches {
		if match {
			s.names.Store(name, true)
		} else {
			s.names.Delete(name)
		}
	}
	for _, k := range s.engine.kinds {
		if len(matches) > 0 {
			k.cache.Reconsider(matches)
		}
	}
}
