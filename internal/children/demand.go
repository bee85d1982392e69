package children

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
)

// A read waits for firstListing at most, so that a kind which cannot be listed fails the call.
const (
	firstListing = 10 * time.Second
	listingPoll  = 20 * time.Millisecond
)

// demand returns the filled store of a kind that no registration names, and starts it if need be.
func (f *Families) demand(kind schema.GroupVersionKind) (*store, error) {
	known, exists := f.demanded.Load(kind)
	if !exists {
		known, exists = f.demanded.LoadOrStore(kind, f.newStore(source{kind: kind}))
	}
	s := known.(*store)
	if s.isReady("") {
		return s, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), firstListing)
	defer cancel()
	if !exists {
		select {
		case f.toRun <- s:
		case <-ctx.Done():
			f.demanded.Delete(kind)
		}
	}
	if wait.PollUntilContextCancel(ctx, listingPoll, false, func(context.Context) (bool, error) { return s.isReady(""), nil }) != nil {
		if err := s.watcher.Problem(); err != nil {
			return nil, fmt.Errorf("read %s: %w", kind.Kind, err)
		}
	}
	return s, nil
}
