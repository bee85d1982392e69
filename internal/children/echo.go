package children

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/kube/watcher"
)

// ownWrite is the outcome of one of the operator's writes. It is zero for a failure.
type ownWrite struct {
	stored  *member
	deleted types.UID
	// by is not poked for the write's echo.
	by *follower
}

// lead is how far the operator's writes to one name are ahead of the watch.
type lead struct {
	unheard []ownWrite
	// While a write is under way its echo cannot be recognised, so events are held.
	underWay int
	held     []event
	// relisted is set if a listing came meanwhile, which may or may not have the write.
	relisted bool
}

// beginWrite tells the stores of a write, and returns the func that reports its outcome.
func (c *Call) beginWrite(kind schema.GroupVersionKind, key types.NamespacedName) (finish func(ownWrite)) {
	f := c.families
	stores := slices.DeleteFunc(slices.Clone(f.stores), func(s *store) bool { return s.kind != kind || !s.scope.Contains(key.Namespace) })
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range stores {
		if s.ahead[key] == nil {
			s.ahead[key] = &lead{}
		}
		s.ahead[key].underWay++
	}
	return func(write ownWrite) {
		if write.stored != nil || write.deleted != "" {
			c.wrote.Store(true)
		}
		write.by = c.follower
		f.mu.Lock()
		defer f.mu.Unlock()
		for _, s := range stores {
			s.finishWrite(key, write)
		}
	}
}

func (s *store) finishWrite(key types.NamespacedName, write ownWrite) {
	l := s.ahead[key]
	if next, expectsEcho := s.effect(key, write); expectsEcho && !l.relisted {
		l.unheard = append(l.unheard, write)
		s.notify(write.by, s.put(key, next), next)
	} else if l.relisted && write.by != nil {
		write.by.poke()
	}
	if l.underWay--; l.underWay > 0 {
		return
	}
	held := l.held
	l.held, l.relisted = nil, false
	for _, e := range held {
		s.receive(e)
	}
	if len(l.unheard) == 0 {
		delete(s.ahead, key)
	}
}

// effect says what a write makes of the view, if the watch is sure to speak of it.
func (s *store) effect(key types.NamespacedName, write ownWrite) (next *member, expectsEcho bool) {
	old := s.at(key)
	switch {
	case write.stored == nil:
		return nil, old != nil && old.UID == write.deleted
	case old != nil && !old.OlderThan(write.stored.ResourceVersion):
		return nil, false
	case s.matcher.Matches(labels.Set(write.stored.Labels())):
		return write.stored, true
	}
	return nil, old != nil
}

// receive takes in an event. One that the view is already past only pokes.
func (s *store) receive(e event) {
	key := e.Key()
	l := s.ahead[key]
	if l != nil && l.underWay > 0 {
		l.held = append(l.held, e)
		return
	}
	s.changed = append(s.changed, key)
	if l != nil {
		isEcho := l.hear(e)
		if len(l.unheard) == 0 {
			delete(s.ahead, key)
		}
		if !isEcho && len(l.unheard) > 0 {
			s.notify(nil, e.member)
		}
		if isEcho || len(l.unheard) > 0 {
			return
		}
	}
	next := e.member
	next.follows(s.at(key))
	if e.deleted {
		next = nil
	}
	s.notify(nil, s.put(key, next), e.member)
}

// hear drops the writes that the watch has reached, and reports whether e is one of them.
func (l *lead) hear(e event) (isEcho bool) {
	for i, write := range slices.Backward(l.unheard) {
		switch {
		case write.stored != nil && !e.OlderThan(write.stored.ResourceVersion):
			l.unheard = l.unheard[i+1:]
			return e.ResourceVersion == write.stored.ResourceVersion
		case write.deleted == e.UID && e.deleted:
			l.unheard = l.unheard[i+1:]
			return true
		case write.deleted == e.UID && e.Deleting: // a step of our deletion
			return true
		}
	}
	return false
}

// dropLeads lets a listing win, since the echoes may have been lost in the gap
// before it. If it is older than our writes, their events follow and poke.
func (s *store) dropLeads(listing watcher.Listing) {
	for key, l := range s.ahead {
		if key.Namespace != "" && !listing.Covers(key.Namespace) {
			continue
		}
		if l.unheard, l.held, l.relisted = nil, nil, true; l.underWay == 0 {
			delete(s.ahead, key)
		}
	}
}
