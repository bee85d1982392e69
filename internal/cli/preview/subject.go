package preview

import (
	"slices"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/data/redact"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// subject is one object in a plan.
type subject struct {
	kind *kind
	// found is nil for an object that is read only for the sake of others.
	found *findings
	// ledger is the stored one, or nil.
	ledger *ledger.Ledger
	// stored is the object as it was read. inSource is that under the build's CRD, and
	// object is inSource in the version that has the handlers.
	stored, inSource, object *object.Object
	// onceWritten, unless empty, patches object to what it becomes in a new storage version.
	onceWritten jsondoc.Doc
	// alteredByCRD is set if the CRD prunes or defaults something outside the status.
	alteredByCRD bool
	// unconverted is set if it cannot have those forms.
	unconverted bool
}

func newSubject(k *kind, o *object.Object, onlyName string) *subject {
	s := &subject{kind: k, stored: o, inSource: o, object: o, ledger: ledger.Find(o.Ledgers(k.Operator), o.UID).Ledger}
	if onlyName == "" || o.Name == onlyName {
		s.found = k.found
	}
	return s
}

func (s *subject) name() string { return nameOf(s.stored.Namespace, s.stored.Name) }

func (s *subject) say(topic *Topic, handler, detail string) { s.note(topic, handler, detail, "") }

// note is say with a remark that is this object's own.
func (s *subject) note(topic *Topic, handler, detail, note string) {
	if note != "" {
		note = redact.Cut(s.hide(note))
	}
	s.found.add(Statement{Topic: topic, Kind: s.kind.GVK.Kind, Handler: handler, Detail: detail}, Entry{Name: s.name(), Note: note})
}

func (s *subject) hide(text string) string {
	if len(s.kind.secretPaths) == 0 {
		return text
	}
	return redact.Collect(s.kind.secretPaths, s.stored.Doc(), s.object.Doc()).Hide(text)
}

func (s *subject) hasFinalizer(o *object.Object) bool {
	return slices.Contains(o.Finalizers(), s.kind.Operator.Finalizer())
}

func answersFor(h *registry.Handler, record ledger.Record) bool {
	return h.Cause.String() == record.Cause && (h.ID == record.ID || slices.Contains(h.Formerly, record.ID))
}

// recordOf is a handler's stored record, under any id that it has had.
func (s *subject) recordOf(h *registry.Handler) ledger.Record {
	for _, record := range s.records() {
		if answersFor(h, record) {
			return record
		}
	}
	return ledger.Record{}
}

func (s *subject) records() []ledger.Record {
	if s.ledger == nil {
		return nil
	}
	return s.ledger.Records
}

const owedDetail = "it is STILL OWED at deletion, and would never be called, so what it cleans up is left behind"

func (s *subject) describeDropped() {
	for _, record := range s.records() {
		switch {
		case slices.ContainsFunc(s.kind.Handlers, func(h *registry.Handler) bool { return answersFor(h, record) }):
		case record.Cause == registry.Delete.String() && record.State.Unfinished():
			s.say(dropped, record.ID, owedDetail)
		case record.Resource.ID != "":
			s.note(dropped, record.ID, "the outside resource would be forgotten", record.Resource.ID)
		case record.State.Unfinished():
			s.say(dropped, record.ID, "its unfinished "+record.Cause+" work would be forgotten")
		default:
			s.say(dropped, record.ID, "its record would be forgotten; if it was renamed, give the old id to Formerly")
		}
	}
}

// describeUnseen is for an object that none of the build's watches would deliver.
func (s *subject) describeUnseen() {
	switch {
	case s.hasFinalizer(s.object):
		s.describeDropped()
		s.say(matching, "", "it would not be watched, so nothing would remove its finalizer: release it")
	case s.ledger != nil && !s.ledger.Unmatched:
		s.say(matching, "", "it has a ledger, and would not be watched: release it if that is meant")
	}
}
