package handler

import "github.com/gopf-dev/gopf/internal/registry"

// Convert has the API server call fn to turn one version of a custom kind into
// another. Conversions are chained, so a pair for each two neighbouring versions
// is enough.
//
// fn gets a to that holds the object's metadata and as much of its status as fits
// B, and fills in the rest. It may also change labels, annotations and status.
// It runs on reads too, and may run again on a variation of the object to find out
// which zeros it carries over. So it must be quick and depend on nothing but from.
func Convert[A, B any](from *Kind[A], to *Kind[B], fn func(from *A, to *B) error) {
	var untyped func(from, to any) error
	if fn != nil {
		untyped = func(from, to any) error { return fn(from.(*A), to.(*B)) }
	}
	from.scope.AddConversion(registry.Caller(), to.scope, untyped)
}
