package timer_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gopf-dev/gopf/timer"
)

const s = time.Second

var noon = time.Date(2030, time.March, 1, 12, 0, 0, 0, time.UTC)

func ran(start, end time.Duration) timer.History {
	return timer.History{Since: noon, LastChange: noon, LastStart: noon.Add(start), LastEnd: noon.Add(end)}
}

func changed(h timer.History, at time.Duration) timer.History {
	h.LastChange = noon.Add(at)
	return h
}

func TestNext(t *testing.T) {
	t.Parallel()
	fresh := timer.History{Since: noon, LastChange: noon, Seed: 123456789012}
	resumed := timer.History{Since: noon.Add(s), Resumed: true, Seed: 123456789012}
	for _, c := range []struct {
		schedule timer.Schedule
		history  timer.History
		want     time.Duration
	}{
		{timer.Every(60 * s), fresh, 0},
		{timer.Every(60*s, timer.Jitter(9*s)), fresh, 0},
		{timer.Every(60*s, timer.InitialDelay(5*s)), fresh, 5 * s},
		{timer.Every(60*s, timer.InitialDelay(500*s)), ran(500*s, 510*s), 570 * s},
		{timer.Every(60*s, timer.Idle(20*s)), fresh, 20 * s},
		{timer.Every(60*s, timer.Idle(20*s)), changed(fresh, 15*s), 35 * s},
		{timer.Every(60*s, timer.Idle(20*s)), changed(ran(20*s, 21*s), 30*s), 81 * s},
		{timer.Every(60*s, timer.Idle(20*s)), changed(ran(20*s, 21*s), 70*s), 90 * s},
		{timer.Every(60 * s), changed(ran(0, s), 500*s), 61 * s},
		{timer.Every(60*s, timer.Sharp()), ran(0, 0), 60 * s},
		{timer.Every(60*s, timer.Sharp()), ran(63*s, 70*s), 120 * s},
		{timer.Every(60*s, timer.Sharp()), ran(60*s, 200*s), 240 * s},
		{timer.Every(60*s, timer.Sharp(), timer.InitialDelay(5*s)), ran(6*s, 7*s), 65 * s},
		{timer.Every(60*s, timer.Sharp(), timer.Idle(20*s)), changed(ran(20*s, 21*s), 70*s), 140 * s},
		{timer.Cron("*/5 * * * *"), resumed, 300 * s},
		{timer.Cron(" */10\t* * * * *\r\n"), resumed, 10 * s},
		{timer.Cron("* * * * *"), ran(60*s, 60*s), 120 * s},
		{timer.Cron("* * * * *"), ran(60*s, 200*s), 240 * s},
		{timer.Cron("* * * * *", timer.InitialDelay(70*s)), fresh, 120 * s},
		{timer.Cron("* * * * *", timer.Idle(30*s)), changed(fresh, 40*s), 120 * s},
		{timer.Cron("@hourly"), resumed, time.Hour},
		{timer.Cron("@every 90s"), resumed, 90 * s},
		{timer.Cron("@daily", timer.In(time.FixedZone("", 3*3600))), resumed, 9 * time.Hour},
		{timer.Cron("CRON_TZ=Asia/Kolkata @hourly"), resumed, 30 * time.Minute},
		{timer.Cron("@daily"), timer.History{Since: noon.In(time.FixedZone("", 3*3600))}, 12 * time.Hour},
	} {
		if got := c.schedule.Next(c.history).Sub(noon); got != c.want {
			t.Errorf("%s after %+v: got %s, want %s (Err: %v)", c.schedule, c.history, got, c.want, c.schedule.Err())
		}
	}
}

func TestObjectsAreSpread(t *testing.T) {
	t.Parallel()
	resumed := timer.History{Since: noon, Resumed: true}
	for _, c := range []struct {
		schedule     timer.Schedule
		history      timer.History
		from, window time.Duration
	}{
		{timer.Every(10 * s), resumed, 0, 10 * s},
		{timer.Every(time.Hour), resumed, 0, 60 * s},
		{timer.Every(10*s, timer.Idle(time.Hour)), resumed, time.Hour, 10 * s},
		{timer.Every(60*s, timer.Jitter(10*s)), ran(0, s), 61 * s, 10 * s},
		{timer.Every(60*s, timer.Jitter(10*s), timer.Sharp()), ran(0, s), 60 * s, 10 * s},
		{timer.Cron("5 * * * *", timer.Jitter(10*s)), resumed, 300 * s, 10 * s},
	} {
		seeds := rand.NewPCG(1, 2)
		var tenths [10]int
		for range 1000 {
			c.history.Seed = seeds.Uint64()
			delay := c.schedule.Next(c.history).Sub(noon) - c.from
			if delay < 0 || delay >= c.window {
				t.Fatalf("%s: the delay %s is outside [0, %s)", c.schedule, delay, c.window)
			}
			tenths[delay*10/c.window]++
		}
		for _, count := range tenths {
			if count < 60 {
				t.Errorf("%s: uneven spread %v", c.schedule, tenths)
			}
		}
	}
}

func TestFixedRatesNeitherDriftNorPileUp(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		upTo := func(limit time.Duration) time.Duration {
			return time.Duration(rapid.Int64Range(0, int64(limit)).Draw(t, "duration"))
		}
		jitter := timer.Jitter(upTo(200 * s))
		schedule := rapid.SampledFrom([]timer.Schedule{
			timer.Every(time.Minute, timer.Sharp(), jitter), timer.Cron("* * * * *", jitter), timer.Cron("@every 1m", jitter),
		}).Draw(t, "schedule")
		h := timer.History{Since: noon.Add(upTo(time.Hour)), Resumed: rapid.Bool().Draw(t, "resumed"), Seed: rapid.Uint64().Draw(t, "seed")}
		planned := schedule.Next(h)
		for run := range 10 {
			h.LastStart = planned.Add(upTo(90 * s))
			h.LastEnd = h.LastStart.Add(upTo(150 * s))
			next := schedule.Next(h)
			if !next.After(h.LastStart) || next.Before(h.LastEnd) {
				t.Fatalf("%s overlaps the run in %+v", next, h)
			}
			if run > 0 && (next.Sub(planned)%time.Minute != 0 || next.Sub(h.LastEnd) > time.Minute) {
				t.Fatalf("%s is not the first tick after %+v, planned for %s", next, h, planned)
			}
			planned = next
		}
	})
}

func TestCalendar(t *testing.T) {
	t.Parallel()
	// Each case is a start and the runs that follow, in the zone's own time.
	for spec, times := range map[string]string{
		"TZ=Europe/Berlin 30 2 * * *":       "2030-03-30T00:00+01:00 2030-03-30T02:30+01:00 2030-03-31T03:00+02:00 2030-04-01T02:30+02:00",
		"TZ=Europe/Berlin 0,30 2,3 * * *":   "2030-03-31T00:00+01:00 2030-03-31T03:00+02:00 2030-03-31T03:30+02:00",
		"TZ=Europe/Berlin 15 2 * * *":       "2030-10-27T00:00+02:00 2030-10-27T02:15+02:00 2030-10-28T02:15+01:00",
		"TZ=Europe/Berlin 45 2 * * *":       "2030-10-27T02:10+01:00 2030-10-28T02:45+01:00",
		"TZ=Europe/Berlin 30 * * * *":       "2030-10-27T02:00+02:00 2030-10-27T02:30+02:00 2030-10-27T02:30+01:00 2030-10-27T03:30+01:00",
		"TZ=Europe/Berlin 10 * * * *":       "2030-03-31T01:00+01:00 2030-03-31T01:10+01:00 2030-03-31T03:10+02:00",
		"TZ=Australia/Lord_Howe 15 2 * * *": "2030-10-06T00:00+10:30 2030-10-06T02:30+11:00 2030-10-07T02:15+11:00",
		"TZ=Europe/Berlin 0 12 * * *":       "2040-12-30T13:00+01:00 2040-12-31T12:00+01:00 2041-01-01T12:00+01:00",
		"TZ=Europe/Berlin 0 0 29 2 *":       "2096-03-01T00:00+01:00 2104-02-29T00:00+01:00 2108-02-29T00:00+01:00",
	} {
		var h timer.History
		for i, text := range strings.Fields(times) {
			want, err := time.Parse("2006-01-02T15:04Z07:00", text)
			if err != nil {
				t.Fatal(err)
			}
			if i == 0 {
				h.Since = want
				continue
			}
			if got := timer.Cron(spec).Next(h); !got.Equal(want) {
				t.Errorf("%s: run %d is at %s, want %s", spec, i, got, want)
			}
			h.LastStart, h.LastEnd = want, want
		}
	}
}

func TestMistakes(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		schedule timer.Schedule
		want     string
	}{
		{timer.Schedule{}, "timer.Every or timer.Cron"},
		{timer.Every(0), "at least 1ms"},
		{timer.Every(30), "with a unit"},
		{timer.Every(s, nil), "option is nil"},
		{timer.Every(s, timer.In(time.UTC)), "remove In"},
		{timer.Every(s, timer.Idle(-s), timer.Jitter(-s)), "Idle(-1s) is negative: give zero or more; Jitter(-1s)"},
		{timer.Every(s, timer.InitialDelay(-s)), "InitialDelay(-1s)"},
		{timer.Cron("@daily", timer.In(nil)), "nil location"},
		{timer.Cron("TZ=Asia/Tokyo @daily", timer.In(time.UTC)), "disagree"},
		{timer.Cron(""), "minute hour day"},
		{timer.Cron("TZ=UTC"), "minute hour day"},
		{timer.Cron("TZ=UTC TZ=UTC"), "minute hour day"},
		{timer.Cron("61 * * * *"), "above maximum"},
		{timer.Cron("TZ=Mars/Olympus @daily"), "unknown time zone"},
		{timer.Cron("TZ= @daily"), "unknown time zone"},
		{timer.Cron("0 0 30 2 *"), "never fires"},
		{timer.Cron(", * * * * *"), "never fires"},
		{timer.Cron("@every -1s"), "at least 1ms"},
	} {
		if err := c.schedule.Err(); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want an error with %q", c.schedule, err, c.want)
		}
		if next := c.schedule.Next(timer.History{Since: noon}); !next.IsZero() {
			t.Errorf("%s is broken but runs at %s", c.schedule, next)
		}
	}
}

func TestString(t *testing.T) {
	t.Parallel()
	got := timer.Every(time.Minute, timer.Jitter(s), timer.Sharp(), timer.Idle(2*s), timer.InitialDelay(3*s)).String()
	if want := "every 1m0s, sharp, initial delay 3s, idle 2s, jitter 1s"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzCron(f *testing.F) {
	for _, spec := range []string{"*/5 1-3 * jan mon", "TZ=America/Havana 0 0 * * *", "CRON_TZ=", "@every 1h", "@"} {
		f.Add(spec, uint32(0))
	}
	f.Fuzz(func(t *testing.T, spec string, seconds uint32) {
		schedule, since := timer.Cron(spec), noon.Add(time.Duration(seconds)*s)
		if next := schedule.Next(timer.History{Since: since, LastStart: since, LastEnd: since}); schedule.Err() == nil && !next.After(since) {
			t.Errorf("%s: the run after %s is at %s", schedule, since, next)
		}
	})
}
