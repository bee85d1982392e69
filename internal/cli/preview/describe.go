package preview

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/status"
)

var problemDetails = map[string]string{
	"BadObject":     "it does not decode, or makes a filter fail",
	"DamagedLedger": "its ledger is damaged",
	"NewerLedger":   "its ledger is from a newer release",
}

// describe compares the end of a course with its start.
func (c *course) describe() {
	if problem := c.rest.Problem; problem != nil {
		c.note(problems, "", cmp.Or(problemDetails[problem.Reason], "it has the problem "+problem.Reason), problem.Err.Error())
		return
	}
	c.describeDropped()
	if c.object.Annotation(c.kind.Operator.Paused()) == "true" {
		c.say(unchecked, "", "what would happen once it is no longer paused")
		return
	}
	after := c.latest.Load()
	final := ledger.Find(after.Ledgers(c.kind.Operator), after.UID).Ledger
	// The operator decodes an object only when it has work on it, so the course may not have.
	var decoded []*registry.Codec
	for _, h := range c.kind.Handlers {
		matches, err := h.Filter.Matches(after, h.Codec)
		if matches = matches && c.kind.Selects(after); matches && !slices.Contains(decoded, h.Codec) {
			decoded = append(decoded, h.Codec)
			_, err = h.Codec.DecodeObject(after)
		}
		if err != nil {
			c.note(problems, "", problemDetails["BadObject"], err.Error())
			return
		}
		c.describeHandler(h, matches, final)
	}
	c.describeMatching(final)
	c.describeMarks(after, final)
}

func (c *course) describeHandler(h *registry.Handler, matches bool, final *ledger.Ledger) {
	record, isOld := c.recordOf(h), c.ledger != nil && c.ledger.Created && !c.object.Deleting
	switch {
	case slices.Contains(c.counted, h):
	case h.HoldsFinalizer() && c.ledger != nil && record.State == ledger.Idle && final.Record(h.ID).State == ledger.Owed:
		c.say(marks, cmp.Or(h.HoldFor, h).ID, "it would be owed at deletion from now on")
	case record.State == ledger.Failed && h.Cause != registry.Sync && matches:
		c.say(unfinished, h.ID, "it has given up, and only an edit or the retry command revives it")
	case record.Trouble() != "" && (matches || h.HoldsFinalizer()):
		c.say(unfinished, h.ID, "it is "+string(record.State)+", and would be called again")
	case !matches || c.object.Deleting:
	case h.Cause&(registry.Timer|registry.Resume|registry.Sync|registry.Daemon|registry.Event) != 0:
		c.say(restart, h.ID, h.Cause.String())
	case !isOld || h.Backfill:
	case h.Cause == registry.Create && record.State == ledger.Idle && !c.kind.HasResultOf(h, c.object):
		c.say(skipped, h.ID, "not called, since the object is created already; if the handler is new, Backfill has it called")
	case h.FirstValue && record.Changes == 0 && c.object.Field(h.Fields[0]) != "":
		c.say(skipped, h.ID, "not called until "+h.Fields[0].String()+" changes; Backfill has it called for the present value")
	}
}

func (c *course) describeMatching(final *ledger.Ledger) {
	was, is := c.ledger != nil && !c.ledger.Unmatched, final != nil && !final.Unmatched
	switch {
	case c.object.Deleting:
	case c.ledger != nil && final == nil:
		c.say(matching, "", "it would stop matching, and be released")
	case was && !is:
		c.say(matching, "", "it would stop matching")
	case is && !was:
		c.say(matching, "", "it would start matching")
	}
}

func (c *course) describeMarks(after *object.Object, final *ledger.Ledger) {
	switch had, has := c.hasFinalizer(c.object), c.hasFinalizer(after); {
	case has && !had:
		c.say(marks, "", "it would get the finalizer")
	case had && !has:
		c.say(marks, "", "it would lose the finalizer")
	}
	if c.ledger != nil && final != nil && c.ledger.Version != final.Version {
		c.say(marks, "", "its ledger would move from "+c.ledger.Version+" to "+final.Version)
	}
	if takeover := c.kind.Takeover; takeover != nil && final != nil && !takeover.Find(c.kind.registered, c.object).IsEmpty() {
		c.say(marks, "", "it would be taken over from Kopf")
	}
	was, _ := status.Fields(c.object.Status()).Condition(names.ReadyType)
	if is, _ := status.Fields(after.Status()).Condition(names.ReadyType); !c.troubled && is.Status == metav1.ConditionFalse && is.Message != was.Message {
		c.note(outcomes, "", "it would not be ready", is.Message)
	}
}
