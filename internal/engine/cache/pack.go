package cache

import "github.com/gopf-dev/gopf/internal/object"

// packBatch is how many objects are packed at once, so that few workers need the stack for it.
const packBatch = 64

// IsLarge reports whether there are so many objects that their costs add up.
func (c *Cache[S]) IsLarge() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.entries) >= object.PackFrom
}

// packSoon adds an object to the next batch.
func (c *Cache[S]) packSoon(e *Entry[S]) {
	if len(c.entries) < object.PackFrom || c.isPacked(e) {
		return
	}
	if c.unpacked = append(c.unpacked, e.Key); len(c.unpacked) < packBatch {
		return
	}
	for _, key := range c.unpacked {
		if e := c.entries[key]; e != nil && e.bell == nil {
			c.pack(e)
		}
	}
	c.unpacked = c.unpacked[:0]
}

func (c *Cache[S]) isPacked(e *Entry[S]) bool {
	guess := c.guesses[e].guess
	return e.object.IsPacked() && (e.visited == nil || e.visited.IsPacked()) && (guess == nil || guess.IsPacked())
}

// pack packs every version that is kept of an object. The older ones stay for as long
// as the workers or the watch are behind, which is when memory is at its peak.
func (c *Cache[S]) pack(e *Entry[S]) {
	newest := e.object
	e.replace(c.packer.Pack(newest))
	if e.visited != nil {
		e.visited = c.packer.Pack(e.visited)
	}
	if check := c.guesses[e]; check.guess != nil {
		if check.guess == newest {
			check.guess = e.object
		}
		check.guess = c.packer.Pack(check.guess)
		c.guesses[e] = check
	}
}

// Shrink keeps a long listing small while it arrives, and a second one from doubling the cache.
func (c *Cache[S]) Shrink(o *object.Object) *object.Object {
	var cached *object.Object
	c.mu.Lock()
	if e := c.entries[o.Key()]; e != nil {
		cached = e.object
	}
	c.mu.Unlock()
	if cached != nil && cached.Same(o) {
		return cached.Confirmed()
	}
	return c.packer.Pack(o)
}
