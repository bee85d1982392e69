package shell

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// phase says what becomes of a view's events.
type phase int

const (
	dropping phase = iota // the hook is not enabled
	holding               // its Synchronization has not succeeded
	flowing
)

// item is an object as a hook sees it.
type item struct {
	Object       json.RawMessage `json:"object,omitempty"`
	FilterResult json.RawMessage `json:"filterResult,omitempty"`

	key     types.NamespacedName
	version string
}

// view holds the objects of one kubernetes binding.
type view struct {
	*source
	// complete is closed once items has every object.
	complete chan struct{}
	// items includes those in namespaces whose labels do not match for now.
	items map[types.NamespacedName]item
	phase phase
	held  backlog
}

func newView(s *source) *view {
	return &view{source: s, complete: make(chan struct{}), items: map[types.NamespacedName]item{}}
}

func (s *session) noteObject(ctx context.Context, n news) {
	text := sync.OnceValue(func() json.RawMessage {
		text, _ := json.Marshal(n.object.Object) // it was decoded from JSON
		return text
	})
	for _, h := range s.hooks {
		for _, source := range h.sources {
			if source.resource.kind != n.kind {
				continue
			}
			key := types.NamespacedName{Namespace: n.object.GetNamespace(), Name: n.object.GetName()}
			if !source.selector.matches(n.object) {
				s.forget(s.views[source], key)
				continue
			}
			now := item{key: key, version: n.object.GetResourceVersion()}
			if source.keepObjects {
				now.Object = text()
			}
			if source.filter != "" {
				now.FilterResult = s.filter(ctx, source, key, text())
			}
			s.update(s.views[source], now, n.gone)
		}
	}
	if n.kind == namespaceKind {
		s.noteNamespace(n.object, n.gone)
	}
}

// filter gives null if it fails, since a hook would take a missing object for a deleted one.
func (s *session) filter(ctx context.Context, source *source, key types.NamespacedName, text json.RawMessage) json.RawMessage {
	result, err := s.filters.Run(ctx, source.filter, text)
	if err == nil {
		return result
	}
	if ctx.Err() == nil {
		s.log.Error(withoutSecrets(source.resource.kind, err), "jqFilter failed; its filterResult is null",
			"hook", source.hook.name, "binding", source.name, "namespace", key.Namespace, "name", key.Name)
	}
	return json.RawMessage("null")
}

func (s *session) update(v *view, now item, gone bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before, known := v.items[now.key]
	v.items[now.key] = now
	switch {
	case gone:
		if delete(v.items, now.key); known {
			s.emit(v, deleted, now)
		}
	case !known:
		s.emit(v, added, now)
	case now.version != before.version && (v.filter == "" || !bytes.Equal(now.FilterResult, before.FilterResult)):
		s.emit(v, modified, now)
	}
}

// forget treats an object that does not match as deleted, as a watch with a selector would.
func (s *session) forget(v *view, key types.NamespacedName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last, known := v.items[key]; known {
		delete(v.items, key)
		s.emit(v, deleted, last)
	}
}

// noteNamespace announces the objects of a namespace that has come to match, and
// the end of those whose own deletion its deletion has overtaken.
func (s *session) noteNamespace(namespace *unstructured.Unstructured, gone bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	name := namespace.GetName()
	if gone {
		for _, v := range s.views {
			s.emitAll(v, deleted, name)
		}
		delete(s.namespaces, name)
		return
	}
	hidden := slices.DeleteFunc(slices.Collect(maps.Values(s.views)), func(v *view) bool { return s.shows(v, name) })
	s.namespaces[name] = namespace.GetLabels()
	for _, v := range hidden {
		s.emitAll(v, added, name)
	}
}

// The functions below need the session's lock.

func (s *session) shows(v *view, namespace string) bool {
	if v.selector.namespaceLabels == nil || namespace == "" {
		return true
	}
	labels, known := s.namespaces[namespace]
	return known && v.selector.namespaceLabels.Matches(labels)
}

func (s *session) snapshot(v *view) []item {
	items := make([]item, 0, len(v.items))
	for key, it := range v.items {
		if s.shows(v, key.Namespace) {
			items = append(items, it)
		}
	}
	slices.SortFunc(items, func(a, b item) int {
		return cmp.Or(cmp.Compare(a.key.Namespace, b.key.Namespace), cmp.Compare(a.key.Name, b.key.Name))
	})
	return items
}

func (s *session) emit(v *view, watchEvent string, it item) {
	if !slices.Contains(v.events, watchEvent) || !s.shows(v, it.key.Namespace) {
		return
	}
	switch t := (task{binding: &v.binding, kind: event, watchEvent: watchEvent, item: it}); v.phase {
	case holding:
		v.held.add(t, 0)
	case flowing:
		s.queues[v.queue].add(t)
	case dropping:
	}
}

// emitAll is for a namespace that enters or leaves a view which selects namespaces by label.
func (s *session) emitAll(v *view, watchEvent, namespace string) {
	if v.selector.namespaceLabels == nil || v.phase == dropping || !s.shows(v, namespace) {
		return
	}
	for _, it := range s.snapshot(v) {
		if it.key.Namespace == namespace {
			s.emit(v, watchEvent, it)
		}
	}
}

func (s *session) release(v *view) {
	for _, t := range v.held {
		s.queues[v.queue].add(t)
	}
	v.phase, v.held = flowing, nil
}
