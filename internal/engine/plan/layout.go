package plan

import (
	"time"

	"github.com/gopf-dev/gopf/internal/engine/draft"
)

// fallback is one object's way round a server that takes no dry run. The refusal may
// be down to the object, or may pass, so it is never remembered for the kind.
type fallback struct {
	// layout is nil if there is no fallback.
	layout   *draft.Layout
	refusals int
	until    time.Time
	// mayPass is set if it was admission that refused, and not the schema.
	mayPass bool
}

// layout is nil if it has to be found first.
func (s *step) layout() *draft.Layout {
	if s.Layout != nil || s.extras == nil || !s.Now.Before(s.extras.fallback.until) {
		return s.Layout
	}
	if !s.extras.fallback.layout.Ledger && s.work.draft.Found().InStatus { // a refusal is no reason to move a ledger
		return &draft.FullLayout
	}
	return s.extras.fallback.layout
}

func (s *step) findLayout(p purpose) progress { return s.ask(p, FindLayout{s.base()}) }

func (s *step) layoutFound(r Reply) {
	if r.Result == Accepted {
		s.Layout = r.Layout
		return
	}
	refusals := s.rare().fallback.refusals + 1
	s.extras.fallback = fallback{r.Layout, refusals, s.Now.Add(Delay(time.Second, 10*time.Minute, refusals)), r.Result == Denied}
}

// isProbeDenied reports whether admission refuses a status that has nothing of any handler's in it.
func (s *step) isProbeDenied() bool {
	return s.Layout == nil && s.extras != nil && s.extras.fallback.mayPass
}

func (s *step) forgetLayout() {
	if s.isProbeDenied() { // the next attempt finds out first whether that has passed
		s.extras.fallback.until = time.Time{}
	}
	s.Layout = nil
	s.emit(ForgetLayout{})
}

// nextProbe is when to look whether status can hold more after all, or zero.
func (s *step) nextProbe() time.Time {
	if !s.isProbeDenied() || !s.extras.fallback.until.After(s.Now) {
		return time.Time{}
	}
	return s.extras.fallback.until
}
