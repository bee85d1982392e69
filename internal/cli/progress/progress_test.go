package progress

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestABarShowsOnlyOnATerminalAndNotForEachStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var piped, terminal strings.Builder
		for _, bar := range []*Bar{New(&piped), {out: &terminal}} {
			bar.Begin("Planning", 3)
			bar.Step()
			time.Sleep(redrawAfter)
			bar.Step()
			bar.Step()
			bar.End()
		}
		got := strings.Join(strings.Fields(strings.ReplaceAll(terminal.String(), eraseLine, "|")), " ")
		want := "|Planning [ ] 0/3|Planning [" + strings.Repeat("#", 20) + " ] 2/3|Planning [" + strings.Repeat("#", 30) + "] 3/3|"
		if got != want || piped.Len() > 0 {
			t.Errorf("got %q and %q, want %q and nothing", got, piped.String(), want)
		}
	})
}
