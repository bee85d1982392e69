package timer

import (
	"fmt"
	"time"
)

// Option adjusts a schedule. Of two options of one kind, the later wins.
type Option func(*settings)

type settings struct {
	initialDelay, idle, jitter time.Duration
	sharp                      bool
	zone                       *time.Location
	problems                   []string
}

// InitialDelay holds back the first run for d, counted from when the process
// takes the object up. It applies again after a restart.
func InitialDelay(d time.Duration) Option {
	return func(s *settings) { s.initialDelay = s.notNegative("InitialDelay", d) }
}

// Idle holds back each run until the object has been unchanged for d. A restart
// counts as a change. [Sharp] and [Cron] schedules skip the ticks in between.
func Idle(d time.Duration) Option {
	return func(s *settings) { s.idle = s.notNegative("Idle", d) }
}

// Sharp makes [Every] a fixed rate: the interval is counted between planned
// starts, so late or slow runs cause no drift. Ticks that pass during a run are
// skipped.
func Sharp() Option {
	return func(s *settings) { s.sharp = true }
}

// Jitter delays runs by less than d, so that objects do not all run at once.
// With [Every] the delay differs from run to run, and the first run has none.
// With [Sharp] or [Cron] each object keeps one delay, and so keeps its rate.
func Jitter(d time.Duration) Option {
	return func(s *settings) { s.jitter = s.notNegative("Jitter", d) }
}

// In sets the time zone of a [Cron] schedule. The default is UTC.
func In(zone *time.Location) Option {
	return func(s *settings) {
		if s.zone = zone; zone == nil {
			s.problems = append(s.problems, "In got a nil location: check the error of time.LoadLocation")
		}
	}
}

func newSettings(opts []Option) settings {
	var s settings
	for _, opt := range opts {
		if opt == nil {
			s.problems = append(s.problems, "an option is nil: leave it out")
			continue
		}
		opt(&s)
	}
	return s
}

func (s *settings) notNegative(option string, d time.Duration) time.Duration {
	if d < 0 {
		s.problems = append(s.problems, fmt.Sprintf("%s(%s) is negative: give zero or more", option, d))
	}
	return d
}

func (s *settings) describe() []string {
	var parts []string
	if s.zone != nil {
		parts = append(parts, "in "+s.zone.String())
	}
	if s.sharp {
		parts = append(parts, "sharp")
	}
	if s.initialDelay != 0 {
		parts = append(parts, "initial delay "+s.initialDelay.String())
	}
	if s.idle != 0 {
		parts = append(parts, "idle "+s.idle.String())
	}
	if s.jitter != 0 {
		parts = append(parts, "jitter "+s.jitter.String())
	}
	return parts
}
