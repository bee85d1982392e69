package ledger

import (
	"errors"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/object"
)

// Found is what an object's two places for a ledger amount to.
type Found struct {
	// Ledger is nil if the object has no readable ledger of its own.
	Ledger   *Ledger
	InStatus bool
	// Copied is another object's ledger, which this one was made with.
	Copied *Ledger
	// Err wraps ErrNewer or ErrDamaged.
	Err error
}

// Find reads an object's ledger. One in status wins, because anyone who may edit
// the object can write an annotation.
func Find(texts object.Ledgers, uid types.UID) Found {
	var found Found
	for place, text := range [...]string{texts.Status, texts.Annotation} {
		if text == "" {
			continue
		}
		l, err := Decode(text)
		if err != nil || l.UID == uid {
			return Found{Ledger: l, InStatus: place == 0, Err: err}
		}
		found.Copied = l
	}
	return found
}

// Supersedes reports whether f, seen earlier, must be put back in place of now:
// someone has erased or damaged it, restored an older one, or forged one.
func (f Found) Supersedes(now Found) bool {
	switch {
	case f.Ledger == nil || errors.Is(now.Err, ErrNewer) && (now.InStatus || !f.InStatus):
		return false
	case now.Ledger == nil:
		return true
	}
	return now.Ledger.Serial < f.Ledger.Serial || f.InStatus && !now.InStatus
}
