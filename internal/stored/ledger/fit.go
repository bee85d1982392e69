package ledger

import (
	"errors"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/stored/snapshot"
)

const (
	// MaxPlain is the size past which a ledger's baselines become digests.
	MaxPlain = 32 << 10
	// MaxSize is the size that no ledger exceeds.
	MaxSize = 128 << 10
	// treeBudget is what one baseline of digests may spend on naming paths.
	treeBudget = 2 << 10
)

// ErrNoRoom is returned when even the smallest form of a ledger is too large.
var ErrNoRoom = errors.New("the object has no room for a ledger")

// Limits say what form a ledger may take.
type Limits struct {
	// Room is the most bytes that it may have.
	Room int
	// DigestsOnly keeps the object's values out of it.
	DigestsOnly bool
	Salt        snapshot.Salt
	// Watched are the paths that digests must tell apart.
	Watched []fieldpath.Path
}

// Encode returns the most detailed text of l that is within the limits, and
// whether its baselines had to become digests.
func (l *Ledger) Encode(limits Limits) (text string, digested bool, err error) {
	if !limits.DigestsOnly {
		if text, fits := l.encodeWithin(min(limits.Room, MaxPlain)); fits {
			return text, false, nil
		}
	}
	for _, budget := range []int{treeBudget, 0} {
		short := l.Clone()
		short.MapStates(func(s snapshot.State) snapshot.State { return limits.Salt.Digest(s, limits.Watched, budget) })
		if text, fits := short.encodeWithin(min(limits.Room, MaxSize)); fits {
			return text, true, nil
		}
	}
	return "", false, ErrNoRoom
}

func (l *Ledger) encodeWithin(room int) (string, bool) {
	body := l.body()
	if len(body) > maxBody/4 {
		return "", false
	}
	text := l.seal(body)
	return text, len(text) <= room
}
