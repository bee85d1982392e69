package handler

import (
	"cmp"
	"time"

	"github.com/gopf-dev/gopf/internal/registry"
)

const limited = registry.Retried &^ registry.Daemon

// Concurrency lets at most n calls of the handler run at once, over all objects.
// Objects that wait for their turn hold no worker.
func Concurrency(n int) Option {
	return handlerOption("Concurrency", limited, func(h *registry.Handler) error {
		h.Limits.Concurrency = n
		return positive(n)
	})
}

// Rate starts at most the given number of calls of the handler in each period,
// evenly spaced, over all objects.
func Rate(calls int, per time.Duration) Option {
	return handlerOption("Rate", limited, func(h *registry.Handler) error {
		h.Limits.Calls, h.Limits.Per = calls, per
		return cmp.Or(positive(calls), positive(per))
	})
}

// TakeTurns keeps calls with the same key from running at once, across all
// handlers, objects and kinds of the operator. An empty key waits for nothing.
func TakeTurns[T any](key func(*T) string) Option {
	return handlerOption("TakeTurns", limited, func(h *registry.Handler) error {
		h.Limits.TurnKey = func(decoded any) string { return key(decoded.(*T)) }
		return takes[T](h.Codec, key == nil)
	})
}
