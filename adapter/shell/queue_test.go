package shell

import (
	"slices"
	"testing"
)

func TestFullBacklogMergesOnlyRepeats(t *testing.T) {
	t.Parallel()
	var tasks backlog
	owner := &binding{}
	add := func(watchEvent, version string) {
		tasks.add(task{binding: owner, kind: event, watchEvent: watchEvent, item: item{version: version}}, maxBacklog)
	}
	for range maxBacklog {
		add(modified, "running")
	}
	for _, e := range [][2]string{{modified, "1"}, {modified, "2"}, {deleted, "3"}, {added, "4"}, {modified, "5"}, {modified, "6"}} {
		add(e[0], e[1])
	}
	var got []string
	for _, waiting := range tasks[maxBacklog-1:] {
		got = append(got, waiting.item.version)
	}
	if want := []string{"running", "2", "3", "4", "6"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
