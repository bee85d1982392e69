// Package modelserver is an API server in memory, for tests of what the operator
// decides. It has no sockets or timers, so it runs inside testing/synctest. What a
// real server decides is tested against a real one.
//
// It serves the kinds of example.com/v1 that it is given, with the status subresource.
package modelserver

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

// APIVersion is that of every kind, and Namespace that of every object.
const (
	APIVersion = "example.com/v1"
	Namespace  = "default"
)

// Key names an object.
type Key struct{ Kind, Name string }

// Server holds objects, and every event so far.
type Server struct {
	kinds []string

	mu      sync.Mutex
	changed sync.Cond
	objects map[Key]jsondoc.Doc
	// history has the event of resource version i+1 at i.
	history []event
	// created numbers the UIDs, which no restore takes back.
	created int
	// cuts rises to end the open watches.
	cuts int
}

type event struct {
	Type   watch.EventType `json:"type"`
	Object jsondoc.Doc     `json:"object"`
}

// New makes a Server.
func New(kinds ...string) *Server {
	s := &Server{kinds: kinds, objects: map[Key]jsondoc.Doc{}, history: []event{{}}}
	s.changed.L = &s.mu
	return s
}

func accessor(doc jsondoc.Doc) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: doc}
}

// Get returns an object, which must not be changed, or nil.
func (s *Server) Get(key Key) *unstructured.Unstructured {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.objects[key] == nil {
		return nil
	}
	return accessor(s.objects[key])
}

// Create makes an object with a new UID.
func (s *Server) Create(key Key, body jsondoc.Doc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.created++
	s.store(key, watch.Added, jsondoc.Merge(body, jsondoc.Doc{"apiVersion": APIVersion, "kind": key.Kind, "metadata": jsondoc.Doc{
		"namespace": Namespace, "name": key.Name, "uid": "uid-" + strconv.Itoa(s.created), "generation": int64(1),
	}}))
}

// Patch merges a patch into an object, status included, if there is one.
func (s *Server) Patch(key Key, patch jsondoc.Doc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if old := s.objects[key]; old != nil {
		s.update(key, jsondoc.Merge(old, patch))
	}
}

// Delete deletes an object or, if it has finalizers, marks it.
func (s *Server) Delete(key Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch old := s.objects[key]; {
	case old == nil || accessor(old).GetDeletionTimestamp() != nil:
	case len(accessor(old).GetFinalizers()) == 0:
		s.store(key, watch.Deleted, old)
	default:
		s.store(key, watch.Modified, jsondoc.Merge(old, jsondoc.Doc{"metadata": jsondoc.Doc{
			"deletionTimestamp": time.Now().UTC().Format(time.RFC3339), "generation": accessor(old).GetGeneration() + 1,
		}}))
	}
}

// CutWatches ends the open watches, as a server does now and then.
func (s *Server) CutWatches() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cuts++
	s.changed.Broadcast()
}

// Backup returns a function that takes the server back to its present state, as a restore of etcd does.
func (s *Server) Backup() (restore func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	objects, history := maps.Clone(s.objects), slices.Clone(s.history)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.objects, s.history = maps.Clone(objects), slices.Clone(history)
		s.cuts++
		s.changed.Broadcast()
	}
}

// update returns what the server replies.
func (s *Server) update(key Key, next jsondoc.Doc) jsondoc.Doc {
	old := s.objects[key]
	switch {
	case jsondoc.Equal(old, next):
		return old
	case accessor(next).GetDeletionTimestamp() != nil && len(accessor(next).GetFinalizers()) == 0:
		s.store(key, watch.Deleted, old)
		return next
	case !jsondoc.Equal(old["spec"], next["spec"]):
		next = jsondoc.Merge(next, jsondoc.Doc{"metadata": jsondoc.Doc{"generation": accessor(old).GetGeneration() + 1}})
	}
	return s.store(key, watch.Modified, next)
}

func (s *Server) store(key Key, eventType watch.EventType, doc jsondoc.Doc) jsondoc.Doc {
	doc = jsondoc.Merge(doc, jsondoc.Doc{"metadata": jsondoc.Doc{"resourceVersion": strconv.Itoa(len(s.history) + 1)}})
	if s.objects[key] = doc; eventType == watch.Deleted {
		delete(s.objects, key)
	}
	s.history = append(s.history, event{eventType, doc})
	s.changed.Broadcast()
	return doc
}

func (s *Server) list(kind string) (items []jsondoc.Doc) {
	for _, key := range slices.SortedFunc(maps.Keys(s.objects), func(a, b Key) int { return strings.Compare(a.Name, b.Name) }) {
		if key.Kind == kind {
			items = append(items, s.objects[key])
		}
	}
	return items
}
