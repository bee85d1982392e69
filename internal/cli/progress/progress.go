// Package progress draws one line on a terminal that says how far a command has come.
package progress

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
)

const (
	width       = 30
	redrawAfter = 100 * time.Millisecond
	eraseLine   = "\r\x1b[K"
)

// Bar is safe for concurrent use.
type Bar struct {
	out io.Writer

	mu          sync.Mutex
	label       string
	done, total int
	drawn       time.Time
}

// New makes a Bar that shows only if out is a terminal.
func New(out io.Writer) *Bar {
	if file, ok := out.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		out = io.Discard
	}
	return &Bar{out: out}
}

// Begin starts a piece of work. total is 0 if its size is not known.
func (b *Bar) Begin(label string, total int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.label, b.done, b.total = label, 0, total
	b.draw()
}

// Step counts one more.
func (b *Bar) Step() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.done++; b.done == b.total || time.Since(b.drawn) >= redrawAfter {
		b.draw()
	}
}

// End erases the line.
func (b *Bar) End() { _, _ = io.WriteString(b.out, eraseLine) }

func (b *Bar) draw() {
	b.drawn = time.Now()
	state := fmt.Sprint(b.done)
	if b.total > 0 {
		state = fmt.Sprintf("[%-*s] %d/%d", width, strings.Repeat("#", width*b.done/b.total), b.done, b.total)
	}
	_, _ = fmt.Fprintf(b.out, "%s%s %s", eraseLine, b.label, state)
}
