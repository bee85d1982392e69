package external

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// createFailed begins the message of a failed Create.
const createFailed = "create: "

// absent decides for a thing that no lead has found.
func (l *look[T, S]) absent(ctx context.Context) error {
	switch record := l.record; {
	case l.mayExistUnseen():
		return l.stop(ledger.Unknown, "")
	case record.Stage == ledger.Creating || record.NextName != "":
		if err := l.awaitSight(); err != nil {
			return err
		}
	}
	switch record := l.record; {
	case l.hasHadThing() && !l.CreateIfMissing:
		return l.stop(ledger.Missing, "")
	case l.Create == nil:
		return waiting(names.ReasonMissing, l.untilNextLook(), "it does not exist, and the operator does not make it")
	case l.hasHadThing():
		l.request.Eventf(corev1.EventTypeWarning, names.ReasonMissing, "%s: %q has vanished, and is made again", l.handler.ID, record.ID)
		fallthrough
	case record.Stage == ledger.Creating && record.Name != l.name:
		// The new name may be taken, so it has to be looked for first.
		l.startOver()
		return l.run(ctx)
	}
	return l.create(ctx)
}

// mayExistUnseen reports whether the thing may have been made, with no id to look for.
func (l *look[T, S]) mayExistUnseen() bool {
	if !l.OnlyByID || l.Create == nil || l.record.ID != "" {
		return false
	}
	return l.record.Stage == ledger.Unknown || l.record.Stage == ledger.Creating || l.record.Stage == "" && len(l.leads()) == 0
}

// stop leaves the thing to a person.
func (l *look[T, S]) stop(stage ledger.Stage, cause string) error {
	record, delay := l.record, l.untilNextLook()
	if record.Stage != stage {
		// A retry that was asked for during this call knew nothing of its outcome.
		record.Stage, record.Nudge, record.NextName = stage, l.session.NewestNudge(), ""
		if l.set(record); stage == ledger.Unknown && len(l.leads()) > 0 { // an id that was given early counts from now on
			delay = 0
		}
	}
	if stage == ledger.Missing && l.Create == nil {
		return waiting(names.ReasonMissing, delay, "%q has vanished: put it back, or %s to look for another", record.ID, l.retryCommand())
	}
	if stage == ledger.Missing {
		return waiting(names.ReasonMissing, delay, "%q has vanished: put it back, or %s to make a new one", record.ID, l.retryCommand())
	}
	if cause != "" {
		l.request.Eventf(corev1.EventTypeWarning, names.ReasonCreateUnknown, "%s: %s", l.handler.ID, cause)
	}
	return &registry.WaitError{Reason: names.ReasonCreateUnknown, Delay: delay, AfterFailure: cause != "", Message: fmt.Sprintf(
		"it may have been made, and cannot be found without its id: put the id in the annotation %s or, if there is no such thing, %s", l.hintKey(), l.retryCommand())}
}

func (l *look[T, S]) create(ctx context.Context) error {
	for _, rival := range l.session.Rivals(l.name) {
		if rival.Stage == ledger.Creating && (rival.Ended == 0 || l.request.Now().Before(rival.Ended.Time().Add(lateness))) {
			return &registry.WaitError{Delay: l.soon("turn", maxBusyDelay), Unseen: true, Message: fmt.Sprintf("%s is making %q", rival.Key, l.name)}
		}
		if rival.Stage != ledger.Creating && rival.ID == l.name {
			return l.taken(sighting[S]{Found: &Found[S]{ID: l.name}, title: theirs, why: fmt.Sprintf("it belongs to %s", rival.Key)})
		}
	}
	before, record := l.record, l.record
	record.Stage, record.Name, record.Began, record.Ended = ledger.Creating, l.name, l.now(), 0
	if err := l.store(ctx, record); err != nil {
		return err
	}
	l.session.SetWork("create "+strconv.Itoa(record.Remakes), false)
	id, err := l.session.Act(ctx, "Create", l.name, func() (string, error) { return l.Create(ctx, l.request) })
	record.Ended, l.LastMessage = l.now(), ""
	switch {
	case errors.Is(err, ErrExists) && before.Stage != ledger.Creating:
		l.set(before)
		return l.refused(ctx)
	case errors.Is(err, ErrExists): // an earlier attempt may be what took the name
		record.Began = before.Began
		l.set(record)
		return l.lookAgain(ctx)
	case err != nil:
		if l.set(record); l.OnlyByID && ctx.Err() == nil {
			return l.stop(ledger.Unknown, createFailed+err.Error())
		}
		return fmt.Errorf("%s%w", createFailed, err)
	}
	if record.ID = id; !l.OnlyByID {
		record.ID = cmp.Or(id, l.name)
	}
	// Should this fail, the id is stored when the call ends.
	if l.set(record); record.ID != record.Name {
		_ = l.request.Save(ctx)
	}
	l.keepHint()
	return l.lookAgain(ctx)
}

// lookAgain follows an attempt to make the thing.
func (l *look[T, S]) lookAgain(ctx context.Context) error {
	seen, err := l.find(ctx)
	switch {
	case err != nil:
		return err
	case seen.Found != nil:
		return l.present(ctx, seen)
	case l.mayExistUnseen():
		return l.stop(ledger.Unknown, createFailed+"it gave no id")
	}
	return cmp.Or(l.awaitSight(), waiting("", time.Second, "it has not been seen since the attempt to make it"))
}

// refused follows a Create that found the name taken by something that Observe had not seen.
func (l *look[T, S]) refused(ctx context.Context) error {
	if !l.OnlyByID {
		if seen, err := l.observe(ctx, lead{id: l.name}); err != nil {
			return err
		} else if seen.Found != nil {
			return l.present(ctx, seen)
		}
	}
	return waiting(names.ReasonAlreadyExists, l.soon("taken", l.Every), "its name is taken by something that cannot be seen: choose another name")
}
