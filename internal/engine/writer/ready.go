package writer

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/internal/stored/snapshot"
	"github.com/gopf-dev/gopf/status"
)

// SetCondition sets a condition on an author's behalf.
func (d *Draft) SetCondition(author string, condition metav1.Condition, generation int64) error {
	d.readyGiven = d.readyGiven || condition.Type == names.ReadyType
	now := d.writer.Now()
	return d.Change(author, func(fields status.Fields) error { return fields.SetCondition(condition, generation, now) })
}

// Unsalted, so that a copy of an object knows the condition that it came with.
func readyDigest(c metav1.Condition) string {
	return snapshot.Salt("").Hash(string(c.Status) + " " + c.Reason + " " + c.Message)[:8]
}

// withReady returns fields with observedGeneration and, unless it is someone
// else's, the Ready condition. It notes that condition in the ledger.
func (d *Draft) withReady(l *layout, fields status.Fields, ready metav1.Condition) status.Fields {
	fields = maps.Clone(fields)
	if l.observedGeneration {
		fields["observedGeneration"] = d.base.Generation
	}
	current, exists := fields.Condition(names.ReadyType)
	if !l.ready || exists && !d.ownsReady(current) {
		if d.readyGiven {
			d.Ledger.Ready = ""
		}
		return fields
	}
	generation := d.base.Generation
	if !l.conditionGeneration {
		generation = 0
	}
	if fields.SetCondition(ready, generation, d.writer.Now()) == nil { // fails if status.conditions is no list
		stored, _ := fields.Condition(names.ReadyType)
		d.Ledger.Ready = readyDigest(stored)
	}
	return fields
}

func (d *Draft) ownsReady(current metav1.Condition) bool {
	if d.readyGiven {
		return false
	}
	digest := readyDigest(current)
	for _, l := range []*ledger.Ledger{d.found.Ledger, d.found.Copied, d.earlier.Ledger} {
		if l != nil && l.Ready == digest {
			return true
		}
	}
	return d.found.Ledger == nil && d.found.Copied == nil && d.earlier.Ledger == nil && d.looksLikeOurs(current)
}

// looksLikeOurs recognises the condition on an object whose ledger is lost.
func (d *Draft) looksLikeOurs(c metav1.Condition) bool {
	operators := jsondoc.Parse(d.base.WithStatus(nil).Field(fieldpath.Path{"status", names.StatusField}))
	delete(operators, string(d.writer.Parser.Operator))
	id, _, _ := strings.Cut(c.Message, ": ")
	return len(operators) == 0 && slices.Contains(names.Reasons, c.Reason) &&
		(c.Reason == names.ReasonSucceeded && c.Message == "" || d.writer.Kind.Handler(id) != nil)
}

// WithoutOwnReady returns the base's conditions less the Ready condition, if that is ours.
func (d *Draft) WithoutOwnReady() (conditions []any, changed bool) {
	fields := status.Fields(d.base.Status())
	if current, exists := fields.Condition(names.ReadyType); !exists || !d.ownsReady(current) {
		return nil, false
	}
	conditions, _ = fields["conditions"].([]any)
	return slices.DeleteFunc(conditions, func(c any) bool {
		condition, _ := c.(jsondoc.Doc)
		return condition["type"] == names.ReadyType
	}), true
}
