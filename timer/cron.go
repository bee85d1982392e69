package timer

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // Operators ship in images that have no zoneinfo.

	"github.com/robfig/cron/v3"
)

// Cron runs a timer at the times that spec names, and at no others: neither a
// new object nor a restart causes a run, and a time that passes during a run or
// while the operator is down is skipped.
//
// spec is one of:
//
//	"30 2 * * mon-fri"      minute, hour, day of month, month, day of week
//	"*/10 * * * * *"        the same with seconds first
//	"@hourly"               also @daily, @midnight, @weekly, @monthly, @yearly
//	"@every 90m"            each multiple of the duration since 1970
//	"TZ=Asia/Tokyo @daily"  in a zone other than UTC; also CRON_TZ=, or use [In]
//
// When daylight saving moves the clock, a spec that names its hours neither
// loses nor repeats a run: times that the clock skips give one run at the moment
// of the jump, and times that it shows twice run the first time only. A spec for
// every hour follows the clock as it is, and so keeps its pace.
func Cron(spec string, opts ...Option) Schedule {
	s := Schedule{settings: newSettings(opts)}
	var problems []string
	var err error
	if s.ticks, err = parseCron(spec, s.settings.zone); err != nil {
		problems = append(problems, err.Error())
	}
	if s.settings.sharp {
		problems = append(problems, "cron times are fixed already: remove Sharp")
	}
	return s.finish(fmt.Sprintf("cron %q", spec), problems)
}

// ticks is an endless series of instants.
type ticks interface {
	atOrAfter(from time.Time) time.Time
}

func (s Schedule) nextTick(h History) time.Time {
	from := latest(h.Since.Add(s.settings.initialDelay), s.earliest(h))
	delay := share(h.Seed, s.settings.jitter)
	// Round(0) drops the monotonic reading: these times are the wall clock's.
	return s.ticks.atOrAfter(from.Round(0).Add(-delay)).Add(delay).In(h.Since.Location())
}

func parseCron(spec string, zone *time.Location) (ticks, error) {
	words, zone, err := cutZone(strings.Fields(spec), zone)
	if err != nil {
		return nil, err
	}
	if len(words) == 2 && words[0] == "@every" {
		step, err := time.ParseDuration(words[1])
		if err != nil || step < minInterval {
			return nil, errors.New(`@every needs a duration of at least 1ms, as in "@every 1h30m"`)
		}
		return grid{origin: time.Unix(0, 0), step: step}, nil
	}
	parser := cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)
	// The parser panics on some zone prefixes, so the only one it reads is ours.
	parsed, err := parser.Parse("TZ=UTC " + strings.Join(words, " "))
	fields, ok := parsed.(*cron.SpecSchedule)
	if err == nil && !ok {
		err = errors.New("not a list of times")
	}
	if err != nil {
		return nil, fmt.Errorf(`%w: write "minute hour day month weekday", as in "30 2 * * mon", or a descriptor such as @hourly`, err)
	}
	return newCalendar(fields, zone)
}

// cutZone takes a TZ= or CRON_TZ= prefix off words, and settles the zone.
func cutZone(words []string, zone *time.Location) ([]string, *time.Location, error) {
	if len(words) == 0 || !strings.HasPrefix(strings.TrimPrefix(words[0], "CRON_"), "TZ=") {
		if zone == nil {
			zone = time.UTC
		}
		return words, zone, nil
	}
	_, name, _ := strings.Cut(words[0], "=")
	if zone != nil && zone.String() != name {
		return nil, nil, fmt.Errorf("%s and In(%s) disagree: keep one", words[0], zone)
	}
	named, err := time.LoadLocation(name)
	if err != nil || name == "" {
		return nil, nil, fmt.Errorf("unknown time zone %q: give an IANA name, such as Europe/Berlin", name)
	}
	return words[1:], named, nil
}
