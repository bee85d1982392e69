package shell

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// news is a version of an object or, without one, the end of a listing.
type news struct {
	kind   schema.GroupVersionKind
	object *unstructured.Unstructured
	gone   bool
}

// inbox keeps the engine's watches from waiting for filters.
type inbox struct {
	mu      sync.Mutex
	waiting []news
	// newest is where in waiting each object was last put, past the backlog.
	newest map[types.UID]int
	filled bell
}

func (s *session) receive(n news) {
	in := &s.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	defer in.filled.ring()
	if len(in.waiting) >= maxBacklog && n.object != nil && !n.gone {
		if at, found := in.newest[n.object.GetUID()]; found && in.waiting[at].kind == n.kind {
			in.waiting[at] = n
			return
		}
		if in.newest == nil {
			in.newest = map[types.UID]int{}
		}
		in.newest[n.object.GetUID()] = len(in.waiting)
	} else if n.object != nil {
		delete(in.newest, n.object.GetUID())
	}
	in.waiting = append(in.waiting, n)
}

func (in *inbox) take() (waiting []news) {
	in.mu.Lock()
	defer in.mu.Unlock()
	waiting, in.waiting, in.newest = in.waiting, nil, nil
	return waiting
}

// sortNews brings the views up to date until ctx ends.
func (s *session) sortNews(ctx context.Context) {
	for await(ctx, s.inbox.filled) {
		for _, n := range s.inbox.take() {
			switch {
			case ctx.Err() != nil:
				return
			case n.object == nil:
				s.noteListing(n.kind)
			default:
				s.noteObject(ctx, n)
			}
		}
	}
}

func (s *session) noteListing(kind schema.GroupVersionKind) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listed[kind] {
		return
	}
	s.listed[kind] = true
	for source, v := range s.views {
		needs := source.needs()
		if slices.Contains(needs, kind) && !slices.ContainsFunc(needs, func(k schema.GroupVersionKind) bool { return !s.listed[k] }) {
			close(v.complete)
		}
	}
}
