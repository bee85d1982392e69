package draft

import (
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/internal/stored/snapshot"
	"github.com/gopf-dev/gopf/status"
)

// SetCondition sets a condition on a handler's behalf.
func (d *Draft) SetCondition(author string, condition metav1.Condition, generation int64, now time.Time) error {
	d.readyGiven = d.readyGiven || condition.Type == names.ReadyType
	return d.change(change{author: author, replaces: "condition " + condition.Type, apply: func(fields status.Fields) error {
		return fields.SetCondition(condition, generation, now)
	}})
}

// Unsalted, so that a copy of an object knows the condition that it came with.
func readyDigest(c metav1.Condition) string {
	return snapshot.Salt("").Hash(string(c.Status) + " " + c.Reason + " " + c.Message)[:8]
}

// withReady returns fields with observedGeneration and, unless it is someone
// else's, the Ready condition. It notes that condition in the ledger.
func (d *Draft) withReady(c Commit, fields status.Fields) status.Fields {
	fields = maps.Clone(fields)
	if c.Layout.ObservedGeneration {
		fields["observedGeneration"] = d.base.Generation
	}
	peers := d.peers()
	ready := peers.combine(d.kind.Operator, c.Ready)
	current, exists := fields.Condition(names.ReadyType)
	switch {
	case d.readyGiven:
		d.Ledger.Ready = ""
		return fields
	case exists && !d.ownsReady(current) && !peers.yield(d.kind.Operator, current, ready):
		return fields
	case !c.Layout.Ready:
		if exists { // an earlier commit may have noted a condition that was never stored
			d.Ledger.Ready = readyDigest(current)
		}
		return fields
	}
	generation := d.base.Generation
	if !c.Layout.ConditionGeneration {
		generation = 0
	}
	if fields.SetCondition(ready, generation, c.Now) == nil { // fails if status.conditions is no list
		stored, _ := fields.Condition(names.ReadyType)
		d.Ledger.Ready = readyDigest(stored)
	}
	return fields
}

func (d *Draft) ownsReady(current metav1.Condition) bool {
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
	id, _, _ := strings.Cut(c.Message, ": ")
	inStatus := func(p peer) bool { return p.inStatus }
	return !slices.ContainsFunc(d.peers(), inStatus) && names.IsSummary(c.Reason, c.Message) &&
		(c.Reason == names.ReasonSucceeded && c.Message == "" || d.kind.Handler(id) != nil)
}

// WithoutOwnReady returns the base's conditions less the Ready condition, if that is
// ours or speaks of us.
func (d *Draft) WithoutOwnReady() (conditions []any, changed bool) {
	fields := status.Fields(d.base.Status())
	if current, exists := fields.Condition(names.ReadyType); !exists || !d.ownsReady(current) && !speaksOf(d.kind.Operator, current) {
		return nil, false
	}
	conditions, _ = fields["conditions"].([]any)
	return slices.DeleteFunc(conditions, isReady), true
}

func isReady(condition any) bool {
	fields, _ := condition.(jsondoc.Doc)
	return fields["type"] == names.ReadyType
}

// isSummary reports whether a condition is a Ready that an operator could have written.
func isSummary(condition any) bool {
	fields, _ := condition.(jsondoc.Doc)
	reason, _ := fields["reason"].(string)
	message, _ := fields["message"].(string)
	return isReady(condition) && names.IsSummary(reason, message)
}

func readyIn(conditions []any) []any {
	return slices.DeleteFunc(slices.Clone(conditions), func(c any) bool { return !isReady(c) })
}
