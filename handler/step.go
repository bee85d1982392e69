package handler

import (
	"context"
	"encoding/json"
	"fmt"
)

// Step is a sub-handler: once fn has succeeded, retries of the handler get its
// stored value instead, also after a restart. The value is stored as JSON in the
// ledger, so keep it small and free of secrets. An update's steps start over if
// the paths that the handler watches have changed since; a create's never do.
func Step[T, V any](ctx context.Context, r *Request[T], id string, fn func(context.Context) (V, error)) (V, error) {
	var value V
	stored, err := r.session().Step(ctx, id, func() (json.RawMessage, error) {
		fresh, err := fn(ctx)
		if err != nil {
			return nil, err
		}
		encoded, err := json.Marshal(fresh)
		if err != nil {
			return nil, Permanent(fmt.Errorf("its value cannot be stored as JSON: %w", err))
		}
		return encoded, nil
	})
	if err != nil {
		return value, fmt.Errorf("step %q: %w", id, err)
	}
	// The first run decodes too, so that it sees what a retry would.
	if err := json.Unmarshal(stored, &value); err != nil {
		return value, Permanent(fmt.Errorf("step %q: its stored value does not fit %T; give the step a new id: %w", id, value, err))
	}
	return value, nil
}
