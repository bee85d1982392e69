// Package related tells sync handlers when single objects change, whatever their
// kind. A kind is watched from when it is first asked for, and only a digest of
// each object is kept.
package related

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"strings"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/kube/watcher"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
)

// Follower is one sync handler of one object.
type Follower struct {
	Kind    *registry.Kind
	Key     types.NamespacedName
	Handler *registry.Handler
}

// Options connect a Set to the engine.
type Options struct {
	Operator names.Operator
	Cluster  *kube.Cluster
	Scope    watcher.Scope
	Log      logr.Logger
	// Poke makes a sync handler due for one object. It does not block.
	Poke func(kind *registry.Kind, key types.NamespacedName, h *registry.Handler)
}

// Set holds all that one operator follows.
type Set struct {
	options  Options
	watching context.Context
	stop     context.CancelFunc
	running  sync.WaitGroup

	// mu guards the fields below, and the contents of feeds.
	mu       sync.Mutex
	feeds    map[source]*feed
	followed map[Follower][]target
}

// source is a kind in the served namespaces or, if one is named, in another.
type source struct {
	kind      schema.GroupVersionKind
	namespace string
}

type target struct {
	feed *feed
	key  types.NamespacedName
}

// New makes a Set.
func New(options Options) *Set {
	s := &Set{options: options, feeds: map[source]*feed{}, followed: map[Follower][]target{}}
	s.watching, s.stop = context.WithCancel(context.Background())
	return s
}

// Run returns once ctx has ended, and with it every watch.
func (s *Set) Run(ctx context.Context) {
	<-ctx.Done()
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.running.Wait()
}

// Add pokes a follower once the object, given as JSON, is no longer as it is there.
func (s *Set) Add(who Follower, kind schema.GroupVersionKind, text string) error {
	o, err := object.Parser{Operator: s.options.Operator, Kind: kind}.Parse(text)
	if err != nil {
		return err
	}
	key, seen, from := keyOf(o), versionOf(o), source{kind: kind}
	if !s.options.Scope.Contains(key.Namespace) {
		from.namespace = key.Namespace
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	f, err := s.feedOf(from)
	if err != nil {
		return err
	}
	if f.waiting[key] == nil {
		f.waiting[key] = map[Follower]version{}
	}
	f.waiting[key][who] = seen
	s.followed[who] = append(s.followed[who], target{f, key})
	if now, exists := f.objects[key]; exists {
		f.tell(key, now)
	} else if f.watcher.Reached(key.Namespace, seen.resource) {
		s.poke(who)
	}
	return nil
}

// Problem names the permissions that are missing for objects that are followed, or is nil.
func (s *Set) Problem() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var problems []error
	for _, f := range s.feeds {
		if f.watcher.Problem() == nil {
			continue
		}
		for key, followers := range f.waiting {
			if err := f.watcher.ProblemIn(key.Namespace); kube.LacksPermission(err) && needWatch(followers) {
				problems = append(problems, fmt.Errorf("cannot follow: %w", err))
				break
			}
		}
	}
	return errors.Join(problems...)
}

// needWatch is false for adapters, whose toolkits stay ready and fall back on their period.
func needWatch(followers map[Follower]version) bool {
	for who := range followers {
		if !who.Kind.Adapted {
			return true
		}
	}
	return false
}

// HasHeard reports whether those who follow an object have been told of a version. The empty one is its deletion.
func (s *Set) HasHeard(kind schema.GroupKind, key types.NamespacedName, version string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for from, f := range s.feeds {
		known, exists := f.objects[key]
		if from.kind.GroupKind() == kind && len(f.waiting[key]) > 0 && (exists != (version != "") || object.Precedes(known.resource, version) || !f.watcher.Synced()) {
			return false
		}
	}
	return true
}

// Drop ends all that a follower follows.
func (s *Set) Drop(who Follower) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.followed[who] {
		if delete(t.feed.waiting[t.key], who); len(t.feed.waiting[t.key]) == 0 {
			delete(t.feed.waiting, t.key)
		}
	}
	delete(s.followed, who)
}

// Forget drops the followers of an object that is gone, and ends unused watches.
func (s *Set) Forget(kind *registry.Kind, key types.NamespacedName) {
	for _, h := range kind.Handlers {
		if h.Cause == registry.Sync {
			s.Drop(Follower{kind, key, h})
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for from, f := range s.feeds {
		if len(f.waiting) == 0 {
			f.stop()
			delete(s.feeds, from)
		}
	}
}

func (s *Set) poke(who Follower) { s.options.Poke(who.Kind, who.Key, who.Handler) }

func (s *Set) feedOf(from source) (f *feed, err error) {
	if f = s.feeds[from]; f != nil {
		return f, nil
	}
	scope := s.options.Scope
	if from.namespace != "" {
		if scope, err = watcher.ParseScope([]string{from.namespace}); err != nil {
			return nil, err
		}
	}
	if err := s.watching.Err(); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(s.watching)
	f = &feed{set: s, stop: stop, objects: map[types.NamespacedName]version{}, waiting: map[types.NamespacedName]map[Follower]version{}}
	f.watcher = watcher.New(watcher.Options{
		Cluster: s.options.Cluster, Scope: scope, Sink: f, Log: s.options.Log.WithValues("kind", from.kind.Kind),
		Parser: object.Parser{Operator: s.options.Operator, Kind: from.kind},
	})
	s.feeds[from] = f
	s.running.Go(func() { f.watcher.Run(ctx) })
	return f, nil
}

// version is what is kept of an object. The digest is zero for a deleted one.
type version struct {
	resource string
	digest   uint64
}

var seed = maphash.MakeSeed()

func versionOf(o *object.Object) version {
	// Encoded anew, since the server and a client order keys differently.
	essence := jsondoc.Text(jsondoc.Parse(o.Essence()))
	return version{strings.Clone(o.ResourceVersion), maphash.Comparable(seed, [2]string{string(o.UID), essence})}
}

func keyOf(o *object.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: strings.Clone(o.Namespace), Name: strings.Clone(o.Name)}
}

// feed is the watcher.Sink of one source.
type feed struct {
	set     *Set
	watcher *watcher.Watcher
	stop    context.CancelFunc
	objects map[types.NamespacedName]version
	// waiting holds the version that each follower has seen.
	waiting map[types.NamespacedName]map[Follower]version
}

// tell pokes the followers to whom a version is news.
func (f *feed) tell(key types.NamespacedName, now version) {
	for who, seen := range f.waiting[key] {
		if now.digest != seen.digest && object.Precedes(seen.resource, now.resource) {
			f.set.poke(who)
		}
	}
}

// Event is part of watcher.Sink.
func (f *feed) Event(_ context.Context, eventType watch.EventType, o *object.Object) {
	key, now := keyOf(o), versionOf(o)
	f.set.mu.Lock()
	defer f.set.mu.Unlock()
	if f.objects[key] = now; eventType == watch.Deleted {
		delete(f.objects, key)
		now.digest = 0
	}
	f.tell(key, now)
}

// Replace is part of watcher.Sink.
func (f *feed) Replace(_ context.Context, listing watcher.Listing) {
	listed := make(map[types.NamespacedName]version, len(listing.Objects))
	for _, o := range listing.Objects {
		listed[keyOf(o)] = versionOf(o)
	}
	covers := func(key types.NamespacedName) bool { return key.Namespace == "" || listing.Covers(key.Namespace) }
	f.set.mu.Lock()
	defer f.set.mu.Unlock()
	maps.DeleteFunc(f.objects, func(key types.NamespacedName, _ version) bool { return covers(key) })
	maps.Copy(f.objects, listed)
	for key, followers := range f.waiting {
		// Versions are not compared, since a restore turns them back. One call too many does no harm.
		for who, seen := range followers {
			if covers(key) && listed[key].digest != seen.digest {
				f.set.poke(who)
			}
		}
	}
}
