// Package shard divides objects into shares, and shares among replicas. It does no I/O.
package shard

import (
	"encoding/hex"
	"errors"
	"hash/fnv"
	"iter"
	"math/bits"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"
)

// Count is the number of shares. Replicas of different releases must agree on it, and on Of.
const Count = 256

// Share is the objects whose UIDs have one top byte in their 64-bit FNV-1a hash.
// Kubernetes' ShardSelector could select such a range on the server.
type Share uint8

// Of gives an object's share.
func Of(uid types.UID) Share {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(uid)) // a hash does not fail
	return Share(hash.Sum64() >> 56)
}

// Set is some shares.
type Set [Count / 8]byte

// Has reports whether the set has a share.
func (s Set) Has(share Share) bool { return s[share/8]&(1<<(share%8)) != 0 }

// Add puts a share in the set.
func (s *Set) Add(share Share) { s[share/8] |= 1 << (share % 8) }

// Len counts the shares.
func (s Set) Len() (n int) {
	for _, part := range s {
		n += bits.OnesCount8(part)
	}
	return n
}

// With is the union of two sets.
func (s Set) With(other Set) Set {
	for i := range s {
		s[i] |= other[i]
	}
	return s
}

// Without leaves out the shares of another set.
func (s Set) Without(other Set) Set {
	for i := range s {
		s[i] &^= other[i]
	}
	return s
}

// All gives the shares in order.
func (s Set) All() iter.Seq[Share] {
	return func(yield func(Share) bool) {
		for i := range Count {
			if s.Has(Share(i)) && !yield(Share(i)) {
				return
			}
		}
	}
}

// Pick takes up to n shares: from the first set and, once that has no more, from the next.
func Pick(n int, from ...Set) (picked Set) {
	for _, set := range from {
		for share := range set.Without(picked).All() {
			if n <= 0 {
				return picked
			}
			picked.Add(share)
			n--
		}
	}
	return picked
}

// MarshalText gives hex digits.
func (s Set) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, s[:]), nil }

// UnmarshalText reads what MarshalText gives.
func (s *Set) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(s)) {
		return errors.New("a set of shares has the wrong length")
	}
	_, err := hex.Decode(s[:], text)
	return err
}

// Epoch counts the changes to a Holding.
type Epoch uint64

// Holding is the shares that this replica has, and since when. One goroutine changes it,
// and any may read it. A nil Holding has had every share from the start.
type Holding struct {
	epoch atomic.Uint64
	// since is the first epoch of each share, or 0 for one that is not held.
	since [Count]atomic.Uint64
}

// Epoch is the present one.
func (h *Holding) Epoch() Epoch {
	if h == nil {
		return 0
	}
	return Epoch(h.epoch.Load())
}

// Gain adds shares.
func (h *Holding) Gain(shares Set) { h.change(shares, h.epoch.Load()+1) }

// Lose removes shares.
func (h *Holding) Lose(shares Set) { h.change(shares, 0) }

func (h *Holding) change(shares Set, since uint64) {
	for share := range shares.All() {
		h.since[share].Store(since)
	}
	h.epoch.Add(1) // last, so that a listing of the new epoch leaves none of them out
}

// HasHad reports whether an object's share has been held without a break since an epoch.
func (h *Holding) HasHad(uid types.UID, since Epoch) bool {
	if h == nil {
		return true
	}
	first := h.since[Of(uid)].Load()
	return first != 0 && first <= uint64(since)
}
