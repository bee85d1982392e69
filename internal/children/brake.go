package children

import (
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"github.com/gopf-dev/gopf/internal/children/managed"
	"github.com/gopf-dev/gopf/internal/children/manifest"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/registry"
)

// After freeWrites to one child with no calm between them, each further write waits
// twice as long as the last, up to longestPause.
const (
	freeWrites   = 8
	calm         = 10 * time.Second
	firstPause   = time.Second
	longestPause = time.Minute
)

// streak is a run of writes to one child that nothing but the child itself explains.
type streak struct {
	writes    int
	notBefore time.Time
	inputs    inputs
	digest    string
	// cause is why the child had to be written last.
	cause  string
	warned bool
}

// inputs identifies the state of what a declaration may rightly depend on.
type inputs struct {
	essence uint64
	news    int
}

var seed = maphash.MakeSeed()

// streakOf returns a child's current streak. The caller holds the lock.
func (c *Call) streakOf(w *wanted) *streak {
	f := c.follower
	now := inputs{c.essence(), f.news}
	s := f.streaks[w.ref]
	if s == nil || s.isOver(c.families.options.Now()) || s.inputs != now && s.digest != w.digest {
		if f.streaks == nil {
			f.streaks = map[ref]*streak{}
		}
		s = &streak{notBefore: c.families.options.Now()}
		f.streaks[w.ref] = s
	}
	s.inputs, s.digest = now, w.digest
	return s
}

func (s *streak) isOver(now time.Time) bool { return now.Sub(s.notBefore) > calm }

// checkBrake returns a wait if a sync handler may not write a child yet.
func (c *Call) checkBrake(w *wanted, over *member) error {
	if c.follower == nil {
		return nil
	}
	c.families.mu.Lock()
	s := c.streakOf(w)
	left := s.notBefore.Sub(c.families.options.Now())
	if left <= 0 || s.writes < freeWrites {
		c.families.mu.Unlock()
		return nil
	}
	warned, cause := s.warned, s.cause
	s.warned = true
	c.families.mu.Unlock()
	if over != nil || cause == "" {
		cause = c.causeOf(w, over)
	}
	message := fmt.Sprintf("writes to %s are slowed down: %s", w.ref, cause)
	if !warned {
		c.parent.Warn("ChildUnstable", message)
	}
	return &registry.WaitError{Delay: left, Message: message}
}

// causeOf names fields but no values, which may be secret.
func (c *Call) causeOf(w *wanted, m *member) string {
	if m == nil {
		return "something keeps deleting it"
	}
	drift := w.lost(w.standing(w.manifest.Object), m)
	if drift.Count == 0 {
		drift = managed.Paths(append(w.misordered(m), w.filled(m)...))
	}
	if c.isCurrent(w, m) && drift.Count > 0 {
		return fmt.Sprintf("another writer keeps changing %s: leave that out of the child, or stop the other writer", drift)
	}
	what := w.differences(m).String()
	if what == "" {
		what = "the set of fields"
	}
	if c.parent.Kind.Adapted {
		return what + " differs on every call: derive it from the parent, or keep the child's value"
	}
	return fmt.Sprintf("%s differs on every call: derive it from the parent, or make it once with Ensure", what)
}

// noteCause keeps the reason for a recreation, which the child takes with it.
func (c *Call) noteCause(w *wanted, m *member) {
	cause := c.causeOf(w, m)
	c.families.mu.Lock()
	defer c.families.mu.Unlock()
	c.streakOf(w).cause = cause
}

func (c *Call) countWrite(w *wanted) {
	if c.follower == nil {
		return
	}
	c.families.mu.Lock()
	defer c.families.mu.Unlock()
	s := c.streakOf(w)
	s.writes, s.notBefore = s.writes+1, c.families.options.Now()
	if s.writes >= freeWrites {
		s.notBefore = s.notBefore.Add(min(firstPause<<min(s.writes-freeWrites, 10), longestPause))
	}
}

func (f *follower) dropOldStreaks() {
	now := f.families.options.Now()
	maps.DeleteFunc(f.streaks, func(_ ref, s *streak) bool { return s.isOver(now) })
}

// warnOfPace says, once in a burst, that changes to related objects are held back.
func (c *Call) warnOfPace() {
	f := c.follower
	c.families.mu.Lock()
	cause := f.restless
	f.restless, f.warned = "", f.warned || cause != ""
	c.families.mu.Unlock()
	if cause != "" {
		c.parent.Warn("RelatedUnstable", fmt.Sprintf("calls of %s are slowed down: %s: if the handler causes that, have it write only what differs", f.handler.ID, cause))
	}
}

// describeChange names an object and, given two versions of it, the fields that differ.
func (s *store) describeChange(versions []*member) string {
	versions = slices.DeleteFunc(slices.Clone(versions), func(m *member) bool { return m == nil })
	before, after := versions[0], versions[len(versions)-1]
	bookkeeping := jsondoc.Doc{"metadata": jsondoc.Doc{"resourceVersion": nil, "generation": nil}}
	paths := manifest.Differences(jsondoc.Merge(after.Doc(), bookkeeping), before.Doc())
	what := ref{s.kind.GroupKind(), after.Key()}
	if paths.Count == 0 {
		return fmt.Sprintf("%s keeps changing", what)
	}
	return fmt.Sprintf("%s keeps changing in %s", what, paths)
}
