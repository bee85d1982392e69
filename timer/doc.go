// Package timer says when a periodic handler runs next.
//
// A [Schedule] comes from [Every] or [Cron]. It reads no clock and draws no
// random numbers: [Schedule.Next] is a function of a [History], so the same
// history always gives the same time, and a schedule is tested without waiting.
//
// Runs never overlap or pile up. However late or long a run is, one run follows
// it, and not before it has ended.
//
// The package embeds the time zone database (about 450 KB), so zones work in an
// image that has none.
package timer
