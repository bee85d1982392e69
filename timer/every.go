package timer

import (
	"math/rand/v2"
	"time"
)

const (
	// maxSpread bounds how long a restart postpones a timer's first run.
	maxSpread = time.Minute
	// minInterval catches Every(30), which means 30 ns and would spin.
	minInterval = time.Millisecond
)

// Every runs a timer again d after the end of each run; see [Sharp] for a fixed
// rate. d is at least a millisecond.
//
// A new object's first run is at once. After a restart, first runs are spread
// over d or a minute, whichever is shorter.
func Every(d time.Duration, opts ...Option) Schedule {
	s := Schedule{interval: d, settings: newSettings(opts)}
	var problems []string
	if d < minInterval {
		problems = append(problems, "the interval must be at least 1ms: give one with a unit, such as 30*time.Second")
	}
	if s.settings.zone != nil {
		problems = append(problems, "an interval has no time zone: remove In, or use Cron")
	}
	return s.finish("every "+d.String(), problems)
}

func (s Schedule) nextInterval(h History) time.Time {
	// The idle time comes before the spread, or it would bunch the runs up again.
	first := h.Since.Add(max(s.settings.initialDelay, s.settings.idle))
	if h.Resumed {
		first = first.Add(share(h.Seed, min(s.interval, maxSpread)))
	}
	lastRun := latest(h.LastStart, h.LastEnd)
	switch {
	case lastRun.IsZero():
		return latest(first, s.earliest(h))
	case s.settings.sharp:
		second := first.Add(s.interval).Add(share(h.Seed, s.settings.jitter))
		return grid{origin: second, step: s.interval}.atOrAfter(s.earliest(h))
	default:
		seed := rand.NewPCG(h.Seed, uint64(lastRun.UnixNano())).Uint64()
		return latest(lastRun.Add(s.interval), s.earliest(h)).Add(share(seed, s.settings.jitter))
	}
}
