package draft

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/status"
)

// maxUnanswered bounds the lost replies that a draft remembers.
const maxUnanswered = 16

// ErrLayoutChanged says that the server dropped what the Layout says it keeps.
var ErrLayoutChanged = errors.New("the kind's schema has changed")

// Request is one write to an object.
type Request struct {
	// Base is the version that the write is for. The server refuses it on any other.
	Base *object.Object
	// Subresource is "status" or empty.
	Subresource string
	// Patch is a JSON merge patch.
	Patch jsondoc.Doc
	// Status is what the status should then be, less the ledgers, or nil if it is not changed.
	Status status.Fields
	// Edit is the edit that the request stores, if any.
	Edit *Edit

	// evidence is the part of Patch that shows that it was carried out.
	evidence jsondoc.Doc
	// lastChange is the number of the last change that the request stores.
	lastChange int
	ledger     *encodedLedger
	// verify, if set, checks the new base.
	verify func() error
}

// Body is the patch as it is sent.
func (r *Request) Body() string {
	metadata := jsondoc.Doc{}
	maps.Copy(metadata, jsondoc.Child(r.Patch, "metadata"))
	metadata["resourceVersion"] = r.Base.ResourceVersion
	guarded := maps.Clone(r.Patch)
	guarded["metadata"] = metadata
	return jsondoc.Text(guarded)
}

// Accepted takes in the reply to a request. Its error says that the server did not
// keep what was sent.
func (d *Draft) Accepted(r *Request, reply *object.Object) error {
	if d.unanswered = nil; reply.ResourceVersion != d.base.ResourceVersion {
		d.base = reply
	}
	d.dropChangesUpTo(r.lastChange)
	d.replay()
	if r.Status != nil && d.base.Guess != object.GuessedStatus {
		d.noteAltered(jsondoc.Child(r.evidence, "status"), r.Status, d.storedStatus())
	}
	if r.Edit != nil {
		d.editStatus(r.Edit)
	}
	switch {
	case r.ledger == nil:
		d.readLedger()
	case d.ledgerStored(r.ledger):
	case r.ledger.inStatus:
		return ErrLayoutChanged
	default:
		return fmt.Errorf("the API server did not keep the annotation %s: exempt it from the admission webhook that changes it", d.kind.Operator.Ledger())
	}
	if r.verify != nil {
		return r.verify()
	}
	return nil
}

// Unanswered notes a request that may or may not have been carried out. The next
// version tells, so that no change is made twice.
func (d *Draft) Unanswered(r *Request) {
	same := func(other *Request) bool { return other.Edit == r.Edit && other.lastChange == r.lastChange }
	if r.evidence == nil || slices.ContainsFunc(d.unanswered, same) {
		return
	}
	if len(d.unanswered) == maxUnanswered { // most likely the first or the last got through
		d.unanswered = slices.Delete(d.unanswered, maxUnanswered/2, maxUnanswered/2+1)
	}
	d.unanswered = append(d.unanswered, r)
}

// StatusRequest writes a patch to the status, and nothing else.
func (d *Draft) StatusRequest(l *Layout, patch jsondoc.Doc) *Request {
	return &Request{Base: d.base, Subresource: l.statusEndpoint(), Patch: jsondoc.Doc{"status": patch}}
}

// Overlay joins two merge patches, into the first. Unlike jsondoc.Merge it keeps their nulls.
func Overlay(patch, more jsondoc.Doc) jsondoc.Doc {
	if patch == nil {
		patch = jsondoc.Doc{}
	}
	for key, value := range more {
		if nested, isObject := value.(jsondoc.Doc); isObject {
			value = Overlay(jsondoc.Child(patch, key), nested)
		}
		patch[key] = value
	}
	return patch
}
