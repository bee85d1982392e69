package timer

import (
	"errors"
	"time"

	"github.com/robfig/cron/v3"
)

// calendar is the instants at which a zone's clock matches cron fields.
//
// The cron library loses and repeats runs when the clock moves. So it is only
// asked about clock readings, written as UTC times, and the zone is applied here.
type calendar struct {
	fields *cron.SpecSchedule
	zone   *time.Location
}

func newCalendar(fields *cron.SpecSchedule, zone *time.Location) (ticks, error) {
	c := calendar{fields: fields, zone: zone}
	// An empty list such as "," parses, and a search for it would visit every second.
	empty := fields.Second == 0 || fields.Minute == 0 || fields.Hour == 0
	if empty || c.reading(time.Unix(0, 0).UTC()).IsZero() {
		return nil, errors.New("it never fires: check that the day exists in the month and that no field is empty")
	}
	return c, nil
}

// atOrAfter walks the periods in which the zone's offset is constant.
func (c calendar) atOrAfter(from time.Time) time.Time {
	for {
		from = from.In(c.zone)
		start, end := from.ZoneBounds()
		if !end.IsZero() && !end.After(from) {
			// ZoneBounds ends a leap year one day early.
			end = end.Add(24 * time.Hour)
		}
		clock := from.UTC().Add(offset(from))
		if c.namesHours() && !start.IsZero() {
			// Go on from the reading at which the last period ended. That
			// covers what a jump forward skips, and omits what a jump back repeats.
			reached := start.UTC().Add(offset(start.Add(-time.Second)))
			if from.Equal(start) || reached.After(clock) {
				clock = reached
			}
		}
		at := latest(from, c.reading(clock).Add(-offset(from)))
		if end.IsZero() || at.Before(end) {
			return at
		}
		from = end
	}
}

// reading returns the first matching clock reading at or after clock.
func (c calendar) reading(clock time.Time) time.Time {
	if next := c.fields.Next(clock.Add(-time.Nanosecond)); !next.IsZero() {
		return next
	}
	// The library looks five years ahead, and leap days can be eight apart.
	return c.fields.Next(clock.AddDate(4, 0, 0))
}

func (c calendar) namesHours() bool {
	const everyHour = 1<<24 - 1
	return c.fields.Hour&everyHour != everyHour
}

func offset(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}
