package children

import (
	"iter"
	"maps"
)

// index maps a key to a set of pointers.
type index[K comparable, V any] map[K]values[V]

// values spares the many keys that have one value a map of their own.
type values[V any] struct {
	one  *V
	more map[*V]struct{}
}

func (i index[K, V]) add(key K, value *V) {
	v := i[key]
	switch {
	case v.one == nil:
		v.one = value
	case v.more == nil:
		v.more = map[*V]struct{}{value: {}}
	default:
		v.more[value] = struct{}{}
	}
	i[key] = v
}

func (i index[K, V]) remove(key K, value *V) {
	v := i[key]
	if delete(v.more, value); v.one == value {
		v.one = nil
	}
	if i[key] = v; v.one == nil && len(v.more) == 0 {
		delete(i, key)
	}
}

func (i index[K, V]) at(key K) iter.Seq[*V] {
	return func(yield func(*V) bool) {
		if v := i[key]; v.one == nil || yield(v.one) {
			maps.Keys(v.more)(yield)
		}
	}
}
