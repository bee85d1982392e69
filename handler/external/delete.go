package external

import (
	"context"
	"fmt"
	"strconv"

	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// end decides for the thing of an object that is being deleted. Unless it returns an
// error, the thing no longer keeps the object.
func (l *look[T, S]) end(ctx context.Context) error {
	err := l.remove(ctx)
	if err == nil {
		l.request.Finalized()
	}
	return err
}

func (l *look[T, S]) remove(ctx context.Context) error {
	if l.Delete == nil || l.Retain != nil && l.Retain(l.request.Object) {
		return nil
	}
	seen, err := sighting[S]{}, registry.ErrUnavailable
	if !l.Unavailable {
		seen, err = l.find(ctx)
	}
	switch record := l.record; {
	case err != nil && l.hasMadeNothing():
		return ctx.Err()
	case err != nil:
		return err
	case seen.Found != nil && seen.title == ours:
		return l.delete(ctx, seen.Found)
	case l.mayExistUnseen():
		return l.stop(ledger.Unknown, "")
	case record.Stage == ledger.Creating && (seen.Found == nil || seen.ID != record.Name), record.NextName != "":
		return l.awaitSight()
	}
	return nil
}

// hasMadeNothing reports whether there is no sign that the object, or one before it, ever had a thing.
func (l *look[T, S]) hasMadeNothing() bool {
	_, bound := l.hint()
	return l.record.Stage == ledger.Unmade && !bound
}

func (l *look[T, S]) delete(ctx context.Context, found *Found[S]) error {
	l.own(found)
	if found.Busy == "" || !l.patience.deleting {
		l.session.SetWork("delete "+strconv.Itoa(l.record.Remakes), false)
		if _, err := l.session.Act(ctx, "Delete", found.ID, func() (string, error) { return "", l.Delete(ctx, l.request, found) }); err != nil {
			return fmt.Errorf("delete: %w", err)
		}
		l.patience.deleting = true
		seen, err := l.find(ctx)
		if err != nil || seen.Found == nil || seen.title != ours {
			return err
		}
	}
	return waiting("", l.soon("deletion", maxBusyDelay), "%q is being deleted", found.ID)
}
