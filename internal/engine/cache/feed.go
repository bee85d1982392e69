package cache

import (
	"errors"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/object"
)

// sighting is a state of an object or, if that is nil, the end of a listing.
type sighting struct {
	object            *object.Object
	ended, unselected bool
}

// feed calls the user's index and observer functions one at a time, in order, and
// under no lock. Whoever finds nobody else at it does the calling.
type feed struct {
	Options
	wanted bool

	mu      sync.Mutex
	moved   sync.Cond
	waiting []sighting
	// added and delivered count sightings.
	added, delivered int
	delivering       bool
}

func (f *feed) init(options Options) {
	f.Options, f.moved.L, f.wanted = options, &f.mu, len(options.Kind.Indexes)+len(options.Kind.Observers) > 0 || options.See != nil
}

func (f *feed) add(s sighting) {
	if f.wanted {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.waiting, f.added = append(f.waiting, s), f.added+1
	}
}

// deliver does not wait if someone else is delivering.
func (f *feed) deliver() {
	if !f.wanted {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.delivering {
		return
	}
	for f.delivering = true; len(f.waiting) > 0; f.moved.Broadcast() {
		batch := f.waiting
		f.waiting = nil
		f.mu.Unlock()
		for _, s := range batch {
			f.show(s)
		}
		f.mu.Lock()
		f.delivered += len(batch)
	}
	f.delivering = false
}

// await returns once all that was added before has been delivered.
func (f *feed) await() {
	if !f.wanted {
		return
	}
	f.mu.Lock()
	goal := f.added
	f.mu.Unlock()
	f.deliver()
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.delivered < goal {
		f.moved.Wait()
	}
}

func (f *feed) show(s sighting) {
	if s.object == nil {
		for _, observer := range f.Kind.Observers {
			if err := observer.Listed(); err != nil {
				f.Log.Error(err, "An observer failed")
			}
		}
		return
	}
	o, gone := s.object.Unpacked(), s.ended || s.unselected
	if f.See != nil {
		f.See(o, s.ended)
	}
	report := func(err error, message string) {
		if err != nil {
			f.Log.Error(errors.New(f.Kind.Hide(o, err)), message, "namespace", o.Namespace, "name", o.Name)
		}
	}
	for _, observer := range f.Kind.Observers {
		report(observer.See(o, gone), "Cannot observe the object")
	}
	key := types.NamespacedName{Namespace: strings.Clone(o.Namespace), Name: strings.Clone(o.Name)}
	for _, index := range f.Kind.Indexes {
		if gone {
			index.Remove(key)
		} else {
			report(index.Put(key, o), "Cannot index the object")
		}
	}
}

// HasShown reports whether a version of an object, or with "" its end, has come through the feed.
func (c *Cache[S]) HasShown(key types.NamespacedName, version string) bool {
	c.mu.Lock()
	e := c.live(key)
	has := e == nil && version == "" || e != nil && e.object.ResourceVersion == version
	c.mu.Unlock()
	c.feed.await()
	return has
}
