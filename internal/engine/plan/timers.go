package plan

import (
	"math/rand/v2"
	"time"

	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// putOffLateTimer spreads out the runs that an outage has held up. They would
// otherwise all start when it ends, and stay together for good.
func (s *step) putOffLateTimer(due Standing) bool {
	h, late := due.Handler, s.Now.Sub(due.At)
	if h.Cause != registry.Timer || due.Record.State != ledger.Idle || late < time.Second || due.At.After(s.Outage) {
		return false
	}
	slot := s.memory.edit(h)
	period := h.Schedule.Next(s.memory.history(h, s.base().UID)).Sub(slot.lastEnd)
	slot.againAt = s.Now.Add(1 + rand.N(max(min(late, period), 1)))
	return true
}
