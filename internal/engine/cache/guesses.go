package cache

import (
	"strings"

	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/object"
)

// guessCheck pairs a guess at the status with what the watch brings for the same write.
// Either may come first, and the cache may have a newer version before both are there.
type guessCheck struct {
	// base is the version that the write is for, so the watch's next is the write's own.
	base          string
	guess, stored *object.Object
}

// ExpectGuess precedes a write that may leave a guess at the status. It reports false,
// and the write must leave none, while the last one is unchecked.
func (v *Visit[S]) ExpectGuess(base *object.Object) bool {
	c := v.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.guesses[v.Entry].guess != nil {
		return false
	}
	c.guesses[v.Entry] = guessCheck{base: strings.Clone(base.ResourceVersion)}
	return true
}

// noteGuess takes in the reply to such a write.
func (c *Cache[S]) noteGuess(e *Entry[S], guess *object.Object) {
	check := c.guesses[e]
	check.guess = guess
	c.compare(e, check)
}

// expectNoGuess is for a write that has failed or left no guess.
func (c *Cache[S]) expectNoGuess(e *Entry[S]) {
	if c.guesses[e].guess == nil {
		delete(c.guesses, e)
	}
}

// noteWatched takes in a version from the main watch.
func (c *Cache[S]) noteWatched(e *Entry[S], o *object.Object) {
	if check, expected := c.guesses[e]; expected && check.stored == nil && o.ResourceVersion != check.base && !o.OlderThan(check.base) {
		check.stored = o
		c.compare(e, check)
	}
}

func (c *Cache[S]) compare(e *Entry[S], check guessCheck) {
	if check.guess == nil || check.stored == nil {
		c.guesses[e] = check
		return
	}
	// A listing may have passed the version over.
	if delete(c.guesses, e); check.stored.ResourceVersion == check.guess.ResourceVersion && !check.stored.Same(check.guess) {
		e.unread = plan.Post(e.unread, plan.Misguessed{Guess: check.guess, Stored: check.stored})
		c.wake(e, Changed)
	}
}
