package timer

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// Schedule says when a timer runs. It is an immutable value, made by [Every] or
// [Cron]. Those never fail; [Schedule.Err] reports their mistakes.
type Schedule struct {
	interval time.Duration // of Every
	ticks    ticks         // of Cron
	settings settings
	text     string
	err      error
}

// History is what is known about one timer on one object.
type History struct {
	// Since is when this process began timing the object.
	Since time.Time
	// Resumed says that the object was created before this process took it up.
	Resumed bool
	// LastStart and LastEnd bound the latest run. They are zero before the
	// first run in this process.
	LastStart, LastEnd time.Time
	// LastChange is when the object's essence last changed, or Since if no
	// change was seen.
	LastChange time.Time
	// Seed sets objects apart in time. It is a well mixed number, stable for
	// each object and timer.
	Seed uint64
}

// Err reports everything that is wrong with the schedule: bad values, options
// that do not fit, or that it is the zero Schedule.
func (s Schedule) Err() error {
	if s.text == "" {
		return errors.New("the schedule is empty: make one with timer.Every or timer.Cron")
	}
	return s.err
}

// String describes the schedule, as in "every 1m0s, sharp".
func (s Schedule) String() string {
	if s.text == "" {
		return "no schedule"
	}
	return s.text
}

// Next returns when the run that follows h is due. A time in the past means at
// once. A schedule whose Err is not nil has no runs, and gives the zero time.
func (s Schedule) Next(h History) time.Time {
	switch {
	case s.Err() != nil:
		return time.Time{}
	case s.ticks != nil:
		return s.nextTick(h)
	default:
		return s.nextInterval(h)
	}
}

// finish names the schedule and records its problems, the options' included.
func (s Schedule) finish(name string, problems []string) Schedule {
	s.text = strings.Join(append([]string{name}, s.settings.describe()...), ", ")
	if problems = append(problems, s.settings.problems...); len(problems) > 0 {
		s.err = fmt.Errorf("schedule %s: %s", name, strings.Join(problems, "; "))
	}
	return s
}

// earliest is the first instant that follows the last run and at which the
// object has been idle for long enough.
func (s Schedule) earliest(h History) time.Time {
	at := latest(h.LastStart.Add(time.Nanosecond), h.LastEnd)
	if s.settings.idle > 0 {
		at = latest(at, latest(h.Since, h.LastChange).Add(s.settings.idle))
	}
	return at
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// share maps seed onto [0, window).
func share(seed uint64, window time.Duration) time.Duration {
	if window <= 0 {
		return 0
	}
	return time.Duration(seed % uint64(window))
}

// grid is the instants origin, origin+step, origin+2*step and so on.
type grid struct {
	origin time.Time
	step   time.Duration
}

func (g grid) atOrAfter(from time.Time) time.Time {
	if !from.After(g.origin) {
		return g.origin
	}
	if past := from.Sub(g.origin) % g.step; past > 0 {
		return from.Add(g.step - past)
	}
	return from
}
