package bed

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gopf-dev/gopf/handler/external"
)

// Thing is what an Outside keeps for a Widget.
type Thing struct{ Size, Owner, Busy string }

// ThingState is what is recorded of a Thing.
type ThingState struct {
	Size string `json:"size"`
	// Notes is always nil, which a server may not store as it is sent.
	Notes []string `json:"notes"`
}

// Outside is a system that keeps things by name. Each change that an operator makes
// is a line of the bed's Calls, such as "create a".
type Outside struct {
	// Down has every call fail.
	Down atomic.Bool
	// Looks counts the calls of Observe.
	Looks atomic.Int64

	calls  *Calls
	mu     sync.Mutex
	things map[string]Thing
}

// NewOutside returns an empty Outside.
func (b *Bed) NewOutside() *Outside { return &Outside{calls: b.Calls, things: map[string]Thing{}} }

// Check fails while it is down.
func (o *Outside) Check(context.Context) error {
	if o.Down.Load() {
		return errors.New("connection refused")
	}
	return nil
}

// ByHand changes things behind the operator's back.
func (o *Outside) ByHand(change func(things map[string]Thing)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change(o.things)
}

// Names lists the things.
func (o *Outside) Names() (names []string) {
	o.ByHand(func(things map[string]Thing) { names = slices.Sorted(maps.Keys(things)) })
	return names
}

func (o *Outside) change(ctx context.Context, action, name string, to *Thing) error {
	if err := o.Check(ctx); err != nil {
		return err
	}
	o.calls.Add("%s %s", action, name)
	o.ByHand(func(things map[string]Thing) {
		if delete(things, name); to != nil {
			things[name] = *to
		}
	})
	return nil
}

// Resource keeps a thing under each Widget's name. The labels "adopt" and "retain" allow those.
func (o *Outside) Resource() external.Resource[Widget, ThingState] {
	type found = external.Found[ThingState]
	wanted := func(r *Request) *Thing { return &Thing{Size: r.Object.Spec.Size, Owner: external.Owner(r)} }
	return external.Resource[Widget, ThingState]{
		Name:   func(w *Widget) string { return w.Name },
		Adopt:  func(w *Widget) bool { return w.Labels["adopt"] != "" },
		Retain: func(w *Widget) bool { return w.Labels["retain"] != "" },
		Observe: func(ctx context.Context, r *Request, _ string) (seen *found, _ error) {
			o.Looks.Add(1)
			o.ByHand(func(things map[string]Thing) {
				if it, exists := things[r.Object.Name]; exists {
					seen = &found{ID: r.Object.Name, Owner: it.Owner, State: ThingState{Size: it.Size}, Busy: it.Busy}
				}
			})
			if seen != nil && seen.State.Size != r.Object.Spec.Size {
				seen.Drift = []string{"size"}
			}
			return seen, o.Check(ctx)
		},
		Create: func(ctx context.Context, r *Request) (string, error) {
			return r.Object.Name, o.change(ctx, "create", r.Object.Name, wanted(r))
		},
		Update: func(ctx context.Context, r *Request, it *found) error {
			return o.change(ctx, "update", it.ID, wanted(r))
		},
		Delete: func(ctx context.Context, _ *Request, it *found) error { return o.change(ctx, "delete", it.ID, nil) },
	}
}
