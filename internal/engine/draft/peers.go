package draft

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// peer is another gopf operator that has a ledger on the object.
type peer struct {
	name names.Operator
	// ledger is nil if it cannot be read, or came with a copy.
	ledger   *ledger.Ledger
	inStatus bool
}

// peers share one Ready condition. Whoever wrote it last keeps it up to date, for all
// of them. Another takes it over only to correct it, which leaves the first with a
// digest that no longer fits. So no two can take it from each other in turn.
type peers []peer

func (d *Draft) peers() (all peers) {
	for _, name := range d.base.OtherOperators(d.kind.Operator) {
		texts := d.base.Ledgers(name)
		all = append(all, peer{name, ledger.Find(texts, d.base.UID).Ledger, texts.Status != ""})
	}
	return all
}

// combine returns the worst of an operator's own Ready condition and its peers' troubles.
func (all peers) combine(self names.Operator, ready metav1.Condition) metav1.Condition {
	if len(all) > 0 && isTrouble(ready) {
		ready.Message += signature(self)
	}
	for _, p := range all {
		if p.ledger == nil {
			continue
		}
		for _, record := range p.ledger.Records {
			if reason := record.ReadyReason(); reason != "" && names.Worse(reason, ready.Reason) {
				ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, reason, record.ID+": "+record.Message+signature(p.name)
			}
		}
	}
	return ready
}

// yield reports whether a Ready condition that a peer wrote should give way to wanted:
// it hides a trouble or whose it is, or tells of one that we no longer have.
func (all peers) yield(self names.Operator, current, wanted metav1.Condition) bool {
	wroteIt := func(p peer) bool { return p.ledger != nil && p.ledger.Ready == readyDigest(current) }
	signed := strings.HasSuffix(current.Message, advice)
	return slices.ContainsFunc(all, wroteIt) && (isTrouble(wanted) && !signed || speaksOf(self, current) && wanted.Message != current.Message)
}

func isTrouble(c metav1.Condition) bool { return names.Worse(c.Reason, names.ReasonProgressing) }

const advice = "; if it is gone, run its release command)"

// signature ends the message of a trouble on an object that several operators handle.
func signature(operator names.Operator) string { return " (operator " + string(operator) + advice }

func speaksOf(operator names.Operator, c metav1.Condition) bool {
	return strings.HasSuffix(c.Message, signature(operator))
}
