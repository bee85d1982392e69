// Package kit has the parts that runtime/operatortest and the project's own tests
// share: an operator that runs in the test's process, its clock and log, the
// objects that a test acts on, and the pace of waits.
package kit

import "time"

// Patience bounds every wait. It is long because only a failure uses it up.
const Patience = 60 * time.Second

// Pace spaces the checks of one wait.
type Pace struct {
	pause, longest time.Duration
	woke           time.Time
}

// NewPace returns a pace whose pauses grow to longest, or to three times that on a busy machine.
func NewPace(longest time.Duration) *Pace {
	return &Pace{pause: 10 * time.Millisecond, longest: longest, woke: time.Now()}
}

// Sleep pauses before the next check. A slow check means a busy machine, so it
// earns a longer pause, which leaves the CPU to the work that is waited for.
func (p *Pace) Sleep() {
	time.Sleep(max(p.pause, 3*min(time.Since(p.woke), p.longest)))
	p.pause, p.woke = min(p.pause*3/2, p.longest), time.Now()
}
