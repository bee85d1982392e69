package engine

import "github.com/gopf-dev/gopf/internal/object"

// packBatch is how many objects are packed at once, so that few workers need the stack for it.
const packBatch = 64

// exchange swaps the cached version for the same one in another form. No pass may be under way.
func (l *life) exchange(same *object.Object) {
	if l.seen == l.object {
		l.seen = same
	}
	l.writes.Exchange(l.object, same)
	l.object = same
}

// shelve shrinks an object that a pass is through with. The kind's lock must be held.
func (k *kind) shelve(p *pass) {
	if l := p.life; l.object == p.began && p.packed != p.began {
		l.exchange(p.packed)
	} else {
		k.packSoon(l)
	}
}

// packSoon adds an object to the next batch. The kind's lock must be held.
func (k *kind) packSoon(l *life) {
	if len(k.lives) < object.PackFrom {
		return
	}
	if k.unpacked = append(k.unpacked, l.key); len(k.unpacked) < packBatch {
		return
	}
	for _, key := range k.unpacked {
		if l := k.lives[key]; l != nil && !l.visiting && l.unsaved == nil {
			l.exchange(k.packer.Pack(l.object))
		}
	}
	k.unpacked = k.unpacked[:0]
}

// shrinkListed keeps a long listing small while it arrives, and a second one from doubling the cache.
func (k *kind) shrinkListed(o *object.Object) *object.Object {
	var cached *object.Object
	k.mu.Lock()
	if l := k.lives[o.Key()]; l != nil {
		cached = l.object
	}
	k.mu.Unlock()
	if cached != nil && cached.Same(o) {
		return cached
	}
	return k.packer.Pack(o)
}
