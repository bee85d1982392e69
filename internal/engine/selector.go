package engine

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/kube/watcher"
	"github.com/gopf-dev/gopf/internal/object"
)

// A watch with a selector reports an object that stops matching as deleted, and a
// second watch, on the label that goes with our finalizer, may lag or lead the
// first. So neither is believed about such an object: the server is asked.

// vanished deals with an object that the main watch no longer has.
func (k *kind) vanished(ctx context.Context, last *object.Object) {
	k.mu.Lock()
	l := k.lives[last.Key()]
	if l == nil || l.ended || l.object.UID != last.UID {
		k.mu.Unlock()
		return
	}
	if k.strays == nil || l.missing {
		k.end(l, last)
		k.mu.Unlock()
		return
	}
	k.mu.Unlock()
	current, ok := k.lookUp(ctx, last.Key())
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case !ok || l.ended:
	case current == nil || current.UID != last.UID:
		k.end(l, last)
	default:
		k.stray(l, current)
	}
}

// stray notes the current version of an object that the main watch does not have.
func (k *kind) stray(l *life, current *object.Object) {
	l.selected = false
	if current = newer(l.object, current); current.Label(k.engine.Name.Held()) == "" && !l.visiting && l.unsaved == nil && !k.selects(current) {
		k.drop(l)
		return
	}
	k.advance(l, current, true)
	l.fetched = time.Since(epoch)
	k.wake(l, priorityChange)
}

func (k *kind) selects(o *object.Object) bool {
	return k.Selector == nil || k.Selector.Matches(labels.Set(o.Labels()))
}

// lookUp reads an object, which is nil if there is none. It tries until ctx ends.
func (k *kind) lookUp(ctx context.Context, key types.NamespacedName) (o *object.Object, ok bool) {
	for attempt := 1; ctx.Err() == nil; attempt++ {
		text, err := k.engine.Read(ctx, k.GVK, key)
		if _, notServed := errors.AsType[*kube.NotServedError](err); notServed || apierrors.IsNotFound(err) {
			return nil, true
		}
		if err == nil {
			if o, err = k.parser.Parse(text); err == nil {
				return o, true
			}
		}
		if attempt == 1 && ctx.Err() == nil {
			k.log.Error(err, "Cannot tell whether an object was deleted or left the selector; trying again", "namespace", key.Namespace, "name", key.Name)
		}
		<-after(ctx, writeDelay(attempt))
	}
	return nil, false
}

// straySink takes the second watch's news as hints.
type straySink struct{ *kind }

func (s straySink) Event(ctx context.Context, _ watch.EventType, o *object.Object) {
	s.mu.Lock()
	l := s.lives[o.Key()]
	knownStray := l != nil && !l.ended && !l.selected
	s.mu.Unlock()
	if knownStray || !s.selects(o) {
		s.check(ctx, o.Key())
	}
}

func (s straySink) Replace(ctx context.Context, listing watcher.Listing) {
	s.mu.Lock()
	absent := s.absentFrom(listing, func(l *life) bool { return !l.selected })
	s.mu.Unlock()
	for _, o := range append(absent, listing.Objects...) {
		s.Event(ctx, watch.Modified, o)
	}
}

func (s straySink) check(ctx context.Context, key types.NamespacedName) {
	current, ok := s.lookUp(ctx, key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !ok {
		return
	}
	l := s.lives[key]
	if l != nil && !l.ended && !l.selected && (current == nil || current.UID != l.object.UID) {
		s.end(l, l.object)
	}
	known := l != nil && !l.ended && current != nil && current.UID == l.object.UID
	if current == nil || !known && (s.selects(current) || current.Label(s.engine.Name.Held()) == "") {
		return
	}
	if l, _ = s.lifeOf(current, false); l != nil && !l.selected {
		s.stray(l, current)
	} else if l != nil {
		s.fetched(l, current)
		s.wake(l, priorityChange)
	}
}
