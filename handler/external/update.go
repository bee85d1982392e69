package external

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// present decides for a thing that exists.
func (l *look[T, S]) present(ctx context.Context, seen sighting[S]) error {
	switch {
	case l.onlyReports():
		return l.report(seen.Found, seen.Drift)
	case seen.title == ownerless && l.mayAdopt():
		if err := l.adopt(ctx, seen); err != nil {
			return err
		}
	case seen.title != ours:
		return l.taken(seen)
	}
	l.own(seen.Found)
	l.keepHint()
	drift := l.drift(seen.Found)
	if seen.Busy != "" || l.Update == nil || len(drift) == 0 && !l.record.Adopting {
		return l.report(seen.Found, drift)
	}
	return l.update(ctx, seen.Found, drift)
}

// taken reports a thing that is not ours. Its state is not ours to show either.
func (l *look[T, S]) taken(seen sighting[S]) error {
	fix, delay := l.wayOut(seen.lead), l.untilNextLook()
	if seen.title == ownerless && l.Adopt != nil {
		fix += ", or have the object adopt it"
	}
	// Our attempt on this name has made nothing, so whatever has it later is not ours either.
	if record := l.record; record.Stage == ledger.Creating && record.ID == "" && seen.lead.vouches {
		if l.awaitSight() != nil {
			delay = min(delay, lateness)
		} else if l.startOver(); record.Name != l.name {
			return waiting("", 0, "its name has changed")
		}
	}
	return waiting(names.ReasonAlreadyExists, delay, "%q exists, and %s: %s", seen.ID, seen.why, fix)
}

// wayOut says how the object can stop meeting someone else's thing. Another name is
// of no use while the thing is looked for by an id.
func (l *look[T, S]) wayOut(by lead) string {
	hint, _ := l.hint()
	switch {
	case l.record.Stage == ledger.Missing:
		return "choose another name and " + l.retryCommand()
	case l.record.ID != "":
		return "delete this object, which leaves it alone"
	case by.id == "" || by.id == l.name || by.id == l.record.Name:
		return "choose another name"
	case by.id == hint:
		return "remove the annotation " + l.hintKey()
	}
	return "give another id"
}

// adopt stores the claim before it looks for rivals again, so of two objects that
// adopt one thing at once, at least one sees the other.
func (l *look[T, S]) adopt(ctx context.Context, seen sighting[S]) error {
	if l.record.Stage == ledger.Creating && !l.OnlyByID { // what our own attempt has made would be leaked
		if err := l.awaitSight(); err != nil {
			return err
		}
	}
	before := l.record
	record := ledger.Resource{Stage: ledger.Owned, ID: seen.ID, Adopting: l.Update != nil, Remakes: before.Remakes, Updates: before.Updates, Updating: before.Updating}
	record.Name, record.Assumed = l.name, seen.ID != l.name
	if err := l.store(ctx, record); err != nil {
		return err
	}
	if rivals := l.session.Rivals(seen.ID); slices.ContainsFunc(rivals, func(r registry.Rival) bool { return r.ID == seen.ID }) {
		l.set(before)
		return waiting("", time.Second+rand.N(time.Second), "%s is adopting %q too", rivals[0].Key, seen.ID)
	}
	return nil
}

// own notes that a thing is ours, and has been seen.
func (l *look[T, S]) own(found *Found[S]) {
	record := l.record
	switch {
	case record.NextName != "" && found.ID == record.NextName:
		record.Name, record.NextName, record.Assumed = record.NextName, "", false
	case record.Name == "" && record.Stage != ledger.Owned:
		record.Name, record.Assumed = l.name, found.ID != l.name
	case !l.isRenamed():
		record.NextName = ""
	}
	record.Stage, record.ID, record.Began, record.Nudge = ledger.Owned, found.ID, 0, ""
	if record.Tagged = record.Tagged || found.Owner != ""; record.NextName == "" {
		record.Ended = 0
	}
	l.set(record)
}

func (l *look[T, S]) isRenamed() bool {
	return l.record.Name != l.name && l.record.Name != "" && l.name != ""
}

// drift is what Observe has found, and a change of name.
func (l *look[T, S]) drift(found *Found[S]) []string {
	if l.isRenamed() && !slices.Contains(found.Drift, "name") {
		return append(slices.Clip(found.Drift), "name")
	}
	return found.Drift
}

// report records the state of a thing to which nothing more is done now.
func (l *look[T, S]) report(found *Found[S], drift []string) error {
	l.show(found)
	switch {
	case found.Busy != "":
		return waiting("", l.soon("busy", maxBusyDelay), "%s", found.Busy)
	case len(drift) > 0:
		return drifted(l.untilNextLook(), drift)
	}
	if record := l.record; record.Updating { // the same drift may come again, and is then new work
		record.Updating, record.Updates = false, record.Updates+1
		l.set(record)
	}
	*l.patience = patience{}
	l.request.ResyncAfter(l.untilNextLook())
	return nil
}

func (l *look[T, S]) show(found *Found[S]) {
	if l.handler.Resource.State != nil {
		l.request.SetResult(found.State)
	}
}

func drifted(delay time.Duration, drift []string) error {
	return waiting(names.ReasonDrifted, delay, "it differs from the spec in %s", strings.Join(drift, ", "))
}

func (l *look[T, S]) update(ctx context.Context, found *Found[S], drift []string) error {
	l.show(found)
	l.session.SetWork("update "+strconv.Itoa(l.record.Updates), true)
	// An edit, a retry or other drift is worth an update at once.
	p, against := l.patience, l.request.IdempotencyKey()+l.Nudge
	if left := p.notBefore.Sub(l.request.Now()); left > 0 && p.updates.against == against && p.drift == strings.Join(drift, "\n") {
		return drifted(left, drift)
	}
	if err := l.prepareRename(ctx); err != nil {
		return err
	}
	given, record := *found, l.record
	given.Drift, record.Updating = drift, true
	l.set(record)
	about := found.ID + ", at " + cmp.Or(strings.Join(drift, ", "), "its owner tag")
	if _, err := l.session.Act(ctx, "Update", about, func() (string, error) { return "", l.Update(ctx, l.request, &given) }); err != nil {
		return fmt.Errorf("update: %w", err)
	}
	delay := p.updates.next(against, l.Every)
	p.drift, p.notBefore = strings.Join(drift, "\n"), l.request.Now().Add(delay)
	if record.Adopting = false; record.ID != record.Name { // its name is not how it is found, so only Observe could tell
		record.Name = l.name
	}
	l.set(record)
	seen, err := l.find(ctx)
	switch {
	case err != nil:
		return err
	case seen.Found == nil:
		return waiting("", time.Second, "it has not been seen since its update")
	case seen.title != ours:
		return l.taken(seen)
	}
	l.own(seen.Found)
	l.keepHint()
	if drift = l.drift(seen.Found); len(drift) > 0 && seen.Busy == "" {
		l.show(seen.Found)
		p.drift = strings.Join(drift, "\n")
		return drifted(delay, drift)
	}
	return l.report(seen.Found, drift)
}

// prepareRename stores where a thing whose name is its id will be, if Update renames it.
func (l *look[T, S]) prepareRename(ctx context.Context) error {
	record := l.record
	if l.OnlyByID || l.name == "" || l.name == record.ID || record.ID != record.Name && !record.Assumed {
		if record.NextName != "" {
			record.NextName, record.Ended = "", 0
			l.set(record)
		}
		return nil
	}
	// Whatever has the new name already must never be taken for ours.
	if other, err := l.Observe(ctx, l.request, l.name); err != nil {
		return fmt.Errorf("observe: %w", err)
	} else if other != nil {
		record.NextName = ""
		l.set(record)
		return nil
	}
	// Nor must ours be taken for another object's.
	if rivals := l.session.Rivals(l.name); len(rivals) > 0 {
		return waiting(names.ReasonDrifted, l.untilNextLook(), "its new name is taken by %s", rivals[0].Key)
	}
	if record.NextName == l.name {
		return nil
	}
	record.NextName, record.Ended = l.name, 0
	return l.store(ctx, record)
}
