package kit

import (
	"sync/atomic"
	"time"
)

// Clock is the real time, plus what has been skipped.
type Clock struct{ skipped atomic.Int64 }

// Now reads the clock.
func (c *Clock) Now() time.Time { return time.Now().Add(time.Duration(c.skipped.Load())) }

// Advance moves the clock forward, and has a process, which may be nil, look at it again.
func (c *Clock) Advance(d time.Duration, p *Process) {
	c.skipped.Add(int64(d))
	if running := p.Engine(); running != nil {
		running.WakeAll()
	}
}
