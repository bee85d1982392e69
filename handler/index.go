package handler

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/registry"
)

// Index is a live in-memory map built from the objects of one kind. It is
// complete before the operator calls any handler, and safe to read from all.
type Index[K comparable, V any] struct{ table table[K, V] }

// NewIndex indexes the objects of a kind by the entries that fn returns for each.
// It takes filters as options, besides the kind's. fn is called for every change,
// so it should be quick. If it panics, that object contributes nothing.
func NewIndex[T any, K comparable, V any](kind *Kind[T], fn func(*T) map[K]V, opts ...Option) *Index[K, V] {
	source := registry.Caller()
	if fn == nil {
		kind.scope.Registry.Mistake(source, "index: %w", errNilFunction)
	}
	index := &Index[K, V]{}
	index.table.settings = kind.scope.NewHandler(source, registry.Index, "index", unwrap(opts))
	index.table.entriesOf = func(decoded any) map[K]V { return fn(decoded.(*T)) }
	index.table.Reset()
	kind.scope.Kind.Indexes = append(kind.scope.Kind.Indexes, &index.table)
	return index
}

// Get returns the values that objects have under key, in the order of the
// objects' namespaces and names. The values are shared: do not change them.
func (i *Index[K, V]) Get(key K) []V {
	i.table.mu.RLock()
	defer i.table.mu.RUnlock()
	byObject := i.table.values[key]
	var values []V
	for _, object := range slices.SortedFunc(maps.Keys(byObject), strings.Compare) {
		values = append(values, byObject[object])
	}
	return values
}

// Keys returns every key that has a value, in no particular order.
func (i *Index[K, V]) Keys() []K {
	i.table.mu.RLock()
	defer i.table.mu.RUnlock()
	return slices.Collect(maps.Keys(i.table.values))
}

// table is the side of an Index that the engine feeds.
type table[K comparable, V any] struct {
	settings  *registry.Handler
	entriesOf func(decoded any) map[K]V

	mu     sync.RWMutex
	values map[K]map[string]V
	keysOf map[string][]K
}

func (t *table[K, V]) Put(object types.NamespacedName, subject registry.Subject) error {
	entries, err := t.entries(subject)
	t.replace(object.String(), entries)
	return err
}

func (t *table[K, V]) entries(subject registry.Subject) (entries map[K]V, err error) {
	if matches, err := t.settings.Filter.Matches(subject, t.settings.Codec); !matches {
		return nil, err
	}
	decoded, err := t.settings.Codec.Decode(subject.JSON())
	if err != nil {
		return nil, err
	}
	defer registry.Recover("the index function at "+string(t.settings.Source), &err)
	return t.entriesOf(decoded), nil
}

func (t *table[K, V]) Remove(object types.NamespacedName) { t.replace(object.String(), nil) }

func (t *table[K, V]) replace(object string, entries map[K]V) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range t.keysOf[object] {
		if delete(t.values[key], object); len(t.values[key]) == 0 {
			delete(t.values, key)
		}
	}
	delete(t.keysOf, object)
	for key, value := range entries {
		if t.values[key] == nil {
			t.values[key] = map[string]V{}
		}
		t.values[key][object] = value
		t.keysOf[object] = append(t.keysOf[object], key)
	}
}

func (t *table[K, V]) Reset() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.values, t.keysOf = map[K]map[string]V{}, map[string][]K{}
}
