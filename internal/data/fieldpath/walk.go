package fieldpath

import (
	"fmt"
	"strings"
)

// mostNamed is how many paths a message names.
const mostNamed = 3

// Tally counts paths and keeps only the first few, since all of them together can be
// far longer than their document.
type Tally struct {
	Count int
	first []string
}

// Add counts a path. It asks for it only if it is among the first, and does not keep it.
func (t *Tally) Add(path func() Path) {
	if t.Count++; len(t.first) < mostNamed {
		t.first = append(t.first, path().String())
	}
}

// String names the first paths, and says how many more there are.
func (t Tally) String() string {
	text := strings.Join(t.first, ", ")
	if more := t.Count - len(t.first); more > 0 {
		text += fmt.Sprintf(", %d more", more)
	}
	return text
}

// Cursor is the path of a walk through a document, which copies nothing at each step.
type Cursor struct{ path Path }

// Enter goes one key deeper.
func (c *Cursor) Enter(key string) { c.path = append(c.path, key) }

// Leave undoes the last Enter.
func (c *Cursor) Leave() { c.path = c.path[:len(c.path)-1] }

// Path is where the walk is. It is good until the next Enter.
func (c *Cursor) Path() Path { return c.path }
