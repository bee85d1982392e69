package external

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// title says whose a thing is.
type title int

const (
	ours title = iota
	// ownerless things are not ours, and may be adopted.
	ownerless
	// theirs are never changed.
	theirs
)

// sighting is what a look has found. Found is nil for nothing.
type sighting[S any] struct {
	*Found[S]
	lead  lead
	title title
	// why says what keeps it from being ours.
	why string
}

func (s sighting[S]) isOurs() bool { return s.Found != nil && s.title == ours }

// lead is an id to ask Observe for.
type lead struct {
	id string
	// vouches is set if an untagged thing that is found this way counts as made by us.
	vouches bool
}

// leads lists where the thing may be, the most certain first.
func (l *look[T, S]) leads() (leads []lead) {
	record, unknown := l.record, l.record.Stage == ledger.Unknown
	if record.ID != "" {
		// After it has vanished, someone else may have taken its name.
		leads = append(leads, lead{record.ID, record.Stage != ledger.Missing || record.ID != record.Name})
		if record.NextName != "" {
			leads = append(leads, lead{record.NextName, true})
		}
		return leads
	}
	add := func(id string, vouches bool) {
		if !slices.ContainsFunc(leads, func(other lead) bool { return other.id == id }) {
			leads = append(leads, lead{id, vouches})
		}
	}
	if record.Stage == ledger.Creating && !l.OnlyByID {
		add(record.Name, true)
	}
	// Once the object has started over, its own hint is of the thing that it has given up.
	if hint, bound := l.hint(); hint != "" && (unknown || bound && record.Remakes == 0 || !bound && (l.mayAdopt() || l.onlyReports())) {
		add(hint, unknown)
	}
	if l.ID != nil {
		if id := l.ID(l.request.Object); id != "" {
			add(id, unknown)
		}
	}
	if record.Stage != ledger.Creating && !l.OnlyByID {
		add("", record.Stage == ledger.Owned)
	}
	return leads
}

func (l *look[T, S]) mayAdopt() bool { return l.Adopt != nil && l.Adopt(l.request.Object) }

// find follows the leads until one gives a thing that is ours. Failing that, it gives the first that it saw.
func (l *look[T, S]) find(ctx context.Context) (first sighting[S], err error) {
	for _, lead := range l.leads() {
		seen, err := l.observe(ctx, lead)
		switch {
		case err != nil || seen.isOurs():
			return seen, err
		case first.Found == nil:
			first = seen
		}
	}
	return first, nil
}

func (l *look[T, S]) observe(ctx context.Context, lead lead) (sighting[S], error) {
	if l.Unavailable {
		return sighting[S]{}, registry.ErrUnavailable
	}
	given, err := l.Observe(ctx, l.request, lead.id)
	if err != nil {
		return sighting[S]{}, fmt.Errorf("observe: %w", err)
	}
	if given == nil {
		return sighting[S]{}, nil
	}
	found := *given
	found.ID = cmp.Or(found.ID, lead.id, l.name)
	title, why := l.judge(&found, lead)
	return sighting[S]{&found, lead, title, why}, nil
}

func (l *look[T, S]) judge(found *Found[S], lead lead) (title title, why string) {
	record := l.record
	// A name stands in for the id only until the thing is first seen.
	provisional := record.Stage == ledger.Creating && record.ID == record.Name
	switch {
	case l.onlyReports():
		return ours, ""
	case found.Owner != "" && found.Owner != l.owner:
		return theirs, "it has another owner's tag"
	case record.ID != "" && found.ID != lead.id && !provisional:
		return theirs, fmt.Sprintf("it is not the one that this object had, %q", record.ID)
	}
	rivals := l.session.Rivals(found.ID)
	if lead.id == "" || lead.id == record.Name {
		rivals = append(rivals, l.session.Rivals(cmp.Or(lead.id, l.name))...)
	}
	for _, rival := range rivals {
		// Of two objects that have tried to make one name, the later did so on finding it absent.
		triedLater := rival.ID == "" && found.Owner == "" && (record.ID != found.ID || record.Stage == ledger.Missing) && rival.Began >= record.Began
		mayHaveMoved := rival.NextName == found.ID && found.Owner == "" && !lead.vouches
		if rival.ID == found.ID || triedLater || mayHaveMoved {
			return theirs, fmt.Sprintf("it belongs to %s", rival.Key)
		}
	}
	if found.Owner == l.owner || lead.vouches && !record.Tagged {
		return ours, ""
	}
	return ownerless, "this object did not make it"
}
