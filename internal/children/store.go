package children

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/gopf-dev/gopf/internal/kube/watcher"
	"github.com/gopf-dev/gopf/internal/object"
)

// source is what a store watches. Handlers that ask for the same share a store.
type source struct {
	kind         schema.GroupVersionKind
	anyNamespace bool
	selector     string
	// sharedOut leaves out the children of other replicas' parents.
	sharedOut bool
}

// store caches the objects of a source, with the operator's own writes laid over
// what the watch has delivered.
type store struct {
	source
	families *Families
	watcher  *watcher.Watcher
	scope    watcher.Scope
	matcher  labels.Selector
	// listed holds the namespaces that have been listed. The empty one is all of them.
	listed sync.Map

	packer object.Packer
	// count is that of the objects, and changed names those that events have concerned since the last packing.
	count   int
	changed []types.NamespacedName
	// objects is the view, by namespace and name.
	objects   map[string]map[string]*member
	byParent  index[types.UID, member]
	interests index[topic, interest]
	// ahead holds the names that the operator has written further than the watch has come.
	ahead map[types.NamespacedName]*lead
}

func (f *Families) storeOf(from source) *store {
	if at := slices.IndexFunc(f.stores, func(s *store) bool { return s.source == from }); at >= 0 {
		return f.stores[at]
	}
	s := f.newStore(from)
	f.stores = append(f.stores, s)
	return s
}

func (f *Families) newStore(from source) *store {
	s := &store{
		source: from, families: f, objects: map[string]map[string]*member{}, byParent: index[types.UID, member]{},
		interests: index[topic, interest]{}, ahead: map[types.NamespacedName]*lead{},
	}
	s.matcher, _ = labels.Parse(from.selector) // registration has checked it
	if !from.anyNamespace {
		s.scope = f.options.Scope
	}
	options := watcher.Options{
		Cluster: f.options.Cluster, Scope: s.scope, Selector: from.selector, Sink: s, Shrink: new(object.Packer).Pack,
		Parser: object.Parser{Operator: f.options.Operator, Kind: from.kind, KeepManagedFields: true},
		Log:    f.options.Log.WithValues("kind", from.kind.Kind), Progressed: f.options.WakeAll, Withdrawn: s.withdraw,
	}
	if from.sharedOut {
		options.Shares, options.LeftOut = f.options.Shares, s.leftOut
		options.Owner = func(o *object.Object) types.UID { return types.UID(o.Label(f.marks.parent)) }
	}
	s.watcher = watcher.New(options)
	return s
}

// leftOut notices a child whose label has been changed to name another replica's parent.
func (s *store) leftOut(_ watch.EventType, o *object.Object) {
	if s.get(nil, o.Key()) != nil {
		s.Event(context.Background(), watch.Deleted, o)
	}
}

// event is one change that the watch delivered.
type event struct {
	*member
	deleted bool
}

// Event is part of watcher.Sink.
func (s *store) Event(_ context.Context, eventType watch.EventType, o *object.Object) {
	e := event{s.compact(o), eventType == watch.Deleted}
	s.families.mu.Lock()
	defer s.families.mu.Unlock()
	s.receive(e)
	s.packChanged()
}

// Replace is part of watcher.Sink.
func (s *store) Replace(_ context.Context, listing watcher.Listing) {
	listed := make(map[types.NamespacedName]*member, len(listing.Objects))
	for _, o := range listing.Objects {
		m := s.compact(o)
		if len(listing.Objects) >= object.PackFrom {
			m = s.packed(m)
		}
		listed[m.Key()] = m
	}
	s.families.mu.Lock()
	defer s.families.mu.Unlock()
	s.replace(listing, listed)
	if _, again := s.listed.Swap(listing.Namespace, true); !again && s.watcher.WasUnserved() {
		s.pokeUsers()
	}
}

func (s *store) replace(listing watcher.Listing, listed map[types.NamespacedName]*member) {
	s.dropLeads(listing)
	for namespace, objects := range s.objects {
		for _, old := range objects {
			if (namespace == "" || listing.Covers(namespace)) && listed[old.Key()] == nil {
				s.notify(nil, s.put(old.Key(), nil))
			}
		}
	}
	for key, m := range listed {
		if old := s.at(key); old == nil || !old.Same(m.Object) {
			s.notify(nil, s.put(key, m), m)
		}
	}
}

// isListed reports whether the view covers a namespace or, if that is empty, the whole scope.
func (s *store) isListed(namespace string) bool {
	lacks := func(name string) bool {
		_, listed := s.listed.Load(name)
		return !listed
	}
	if !lacks("") || !lacks(namespace) {
		return true
	}
	names, fixed := s.scope.Names()
	return fixed && !slices.ContainsFunc(names, lacks)
}

func (s *store) isListedAnywhere() bool {
	for range s.listed.Range {
		return true
	}
	return false
}

// isReady reports whether the store can serve a parent in a namespace. Other
// namespaces are waited for until they fail, so that a restart shows no partial view.
func (s *store) isReady(namespace string) bool {
	switch {
	case !s.watcher.Tried():
		return false
	case s.watcher.WasUnserved():
		return true
	case namespace != "":
		return s.isListed(namespace)
	}
	return s.isListedAnywhere()
}

// checkListed keeps a namespace that could not be listed from reading as empty.
func (s *store) checkListed(namespace string) error {
	problem := fmt.Sprint(s.watcher.Problem()) // first, since a listing clears it
	switch {
	case s.isListed(namespace):
		return nil
	case namespace == "":
		return fmt.Errorf("%s has not been listed in every served namespace: %s", s.kind.Kind, problem)
	}
	return fmt.Errorf("%s has not been listed in namespace %q: %s", s.kind.Kind, namespace, problem)
}

func (s *store) compact(o *object.Object) *member {
	m, _ := s.families.parse(s.kind, o.JSON()) // it has been parsed once
	return m
}

func (s *store) at(key types.NamespacedName) *member { return s.objects[key.Namespace][key.Name] }

// put changes the view, and returns what it had. A nil m removes the name.
func (s *store) put(key types.NamespacedName, m *member) (old *member) {
	if old = s.at(key); old != nil {
		s.count--
		s.byParent.remove(old.parent, old)
		if delete(s.objects[key.Namespace], key.Name); len(s.objects[key.Namespace]) == 0 {
			delete(s.objects, key.Namespace)
		}
	}
	if m == nil {
		return old
	}
	if s.objects[key.Namespace] == nil {
		s.objects[strings.Clone(key.Namespace)] = map[string]*member{}
	}
	s.count++
	s.objects[key.Namespace][m.Name] = m
	if m.parent != "" {
		s.byParent.add(m.parent, m)
	}
	return old
}

// get returns one object or nil, and subscribes a follower, if any, to its name.
func (s *store) get(reader *follower, key types.NamespacedName) *member {
	s.families.mu.Lock()
	defer s.families.mu.Unlock()
	if reader != nil {
		reader.subscribe(s, topic{namespace: key.Namespace, name: key.Name}, nil)
	}
	return s.at(key).unpacked()
}

// list returns the matching objects of one namespace or all, and subscribes a follower to them.
func (s *store) list(reader *follower, namespace string, selector labels.Selector) (found []*member) {
	subscribed := plainCopy(selector)
	s.families.mu.Lock()
	for _, about := range topicsOfList(namespace, subscribed) {
		reader.subscribe(s, about, subscribed)
	}
	if namespace != "" {
		found = slices.Collect(maps.Values(s.objects[namespace]))
	} else {
		for _, objects := range s.objects {
			found = slices.AppendSeq(found, maps.Values(objects))
		}
	}
	s.families.mu.Unlock()
	return sorted(slices.DeleteFunc(found, func(m *member) bool { return !selector.Matches(labels.Set(m.Labels())) }))
}

// plainCopy is for use under the lock, since a selector may be of the user's own type.
func plainCopy(selector labels.Selector) labels.Selector {
	if labels.MatchesNothing(selector) {
		return labels.Nothing()
	}
	requirements, _ := selector.Requirements()
	return labels.NewSelector().Add(requirements...)
}

// childrenOf leaves out the skipped ones before it unpacks any.
func (s *store) childrenOf(parent types.UID, skipped map[ref]bool) []*member {
	s.families.mu.Lock()
	found := slices.Collect(s.byParent.at(parent))
	s.families.mu.Unlock()
	return sorted(slices.DeleteFunc(found, func(m *member) bool { return skipped[ref{s.kind.GroupKind(), m.Key()}] }))
}

// sorted unpacks the members too.
func sorted(members []*member) []*member {
	for i, m := range members {
		members[i] = m.unpacked()
	}
	slices.SortFunc(members, func(a, b *member) int {
		if a.Namespace != b.Namespace {
			return strings.Compare(a.Namespace, b.Namespace)
		}
		return strings.Compare(a.Name, b.Name)
	})
	return members
}
