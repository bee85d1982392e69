package bed

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/gopf-dev/gopf/internal/testenv/kit"
)

// Calls is a list of lines that handlers add to.
type Calls struct {
	bed   *Bed
	mu    sync.Mutex
	lines []string
}

// Add appends a line.
func (c *Calls) Add(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lines = append(c.lines, fmt.Sprintf(format, args...))
}

// Note is a handler that adds "<what> <name> <spec.size>" and succeeds.
func (c *Calls) Note(what string) func(context.Context, *Request) (any, error) {
	return func(_ context.Context, r *Request) (any, error) {
		c.Add("%s", strings.TrimSpace(what+" "+r.Object.Name+" "+r.Object.Spec.Size))
		return nil, nil
	}
}

// All returns every line so far.
func (c *Calls) All() []string { return c.With("") }

// With returns the lines that start with prefix.
func (c *Calls) With(prefix string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.lines), func(line string) bool { return !strings.HasPrefix(line, prefix) })
}

// Await waits until at least n lines start with prefix.
func (c *Calls) Await(prefix string, n int) {
	c.bed.T.Helper()
	c.bed.AwaitCount(fmt.Sprintf("calls of %q", prefix), int64(n), func() int64 { return int64(len(c.With(prefix))) })
}

// Are fails the test unless these are all the lines, in order.
func (c *Calls) Are(want ...string) {
	c.bed.T.Helper()
	c.bed.Equal("calls", c.All(), want)
}

// Log collects what operators log.
type Log = kit.Log

// AwaitLog waits until the log has the text.
func (b *Bed) AwaitLog(text string) {
	b.T.Helper()
	b.Eventually(fmt.Sprintf("%q in the log", text), func() bool { return strings.Contains(b.Log.String(), text) })
}

// Gate holds handlers until a test opens it.
type Gate chan struct{}

// NewGate returns a closed gate.
func NewGate() Gate { return make(Gate) }

// Open lets everyone through, now and later.
func (g Gate) Open() { close(g) }

// Pass waits until the gate is open or ctx ends.
func (g Gate) Pass(ctx context.Context) error {
	select {
	case <-g:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
