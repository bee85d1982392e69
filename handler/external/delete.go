package external

import (
	"context"
	"errors"
	"fmt"
	"strconv"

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
	seen, err := l.findOrStartOver(ctx)
	switch record := l.record; {
	case err != nil && l.hasMadeNothing() && !errors.Is(ctx.Err(), context.Canceled):
		return nil
	case err != nil:
		return err
	case seen.isOurs():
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
	if err := l.disownNextName(ctx); err != nil {
		return err
	}
	if found.Busy == "" || !l.patience.deleting {
		l.session.SetWork("delete "+strconv.Itoa(l.record.Remakes), false)
		if _, err := l.session.Act(ctx, "Delete", found.ID, func() (string, error) { return "", l.Delete(ctx, l.request, found) }); err != nil {
			return fmt.Errorf("delete: %w", err)
		}
		l.patience.deleting = true
		seen, err := l.find(ctx)
		if err != nil || !seen.isOurs() {
			return err
		}
	}
	return waiting("", l.soon("deletion", maxBusyDelay), "%q is being deleted", found.ID)
}

// disownNextName is for a thing that still has its old name. What has the new one at the
// same time is another, and must not be taken for this one once that is gone.
func (l *look[T, S]) disownNextName(ctx context.Context) error {
	record := l.record
	if record.NextName == "" {
		return nil
	}
	other, err := l.observe(ctx, lead{id: record.NextName})
	if err != nil || other.Found == nil || other.isOurs() {
		return err
	}
	record.NextName, record.Ended = "", 0
	return l.store(ctx, record)
}
