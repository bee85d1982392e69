package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/internal/data/redact"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// Problem is a reason that an object cannot be handled as it is.
type Problem struct {
	// Reason is that of the Warning.
	Reason string
	Err    error
}

func badObject(err error) *Problem { return &Problem{"BadObject", err} }

// Hide returns an error's text without the object's secret values.
func (k *Kind) Hide(o *object.Object, err error) string {
	if len(k.SecretPaths) == 0 {
		return err.Error()
	}
	return redact.Collect(k.SecretPaths, o.Doc()).Hide(err.Error())
}

// fit is what is known of whether the object decodes into T.
type fit struct {
	checked bool
	// decoded is the *T that the check made of the version on, until a call takes it.
	decoded any
	on      *object.Object
	codec   *registry.Codec
}

// checkFit makes sure that nothing is done to an object that does not fit T. A visit
// with nothing to do decodes nothing.
func (s *step) checkFit(next Plan) *Problem {
	w := s.work
	due := slices.ContainsFunc(next.Standings, func(s Standing) bool { return s.Phase == Due })
	// If a call is next, its own decoding is the check.
	if w.fit.checked || next.Finalizer != Add && (due && !w.draft.LedgerUnsaved() || !due && !w.draft.Pending(s.commitOf(s.ready(next)))) {
		return nil
	}
	var checked []*registry.Codec
	for i, standing := range next.Standings {
		if codec := standing.Handler.Codec; (w.facts.Matches[i] || standing.Phase == Due) && !slices.Contains(checked, codec) {
			decoded, err := codec.DecodeObject(w.draft.View())
			if err != nil {
				return badObject(err)
			}
			checked, w.fit = append(checked, codec), fit{decoded: decoded, on: w.draft.View(), codec: codec}
		}
	}
	w.fit.checked = true
	return nil
}

// decode gives a handler its own copy of the draft's view.
func (s *step) decode(h *registry.Handler) (decoded any, err error) {
	w := s.work
	if decoded = w.fit.decoded; w.fit.on != w.draft.View() || w.fit.codec != h.Codec {
		decoded, err = h.Codec.DecodeObject(w.draft.View())
	}
	w.fit = fit{checked: err == nil}
	return decoded, err
}

// showProblem puts a problem in Ready, if the object is ours to write to, and stores
// any progress made before it.
func (s *step) showProblem(problem *Problem) progress {
	w, d := s.work, s.work.draft
	s.stopDaemons(nil)
	matched := w.factsOn != nil && slices.Contains(w.facts.Matches, true)
	if d.Ledger == nil && d.Found().Err == nil && matched && !d.HasFinalizer() && !s.hasKopfState() {
		switch layout := s.layout(); {
		case layout == nil:
			return s.findLayout(committing)
		case layout.Ledger && layout.Ready:
			d.Ledger = &ledger.Ledger{UID: w.facts.UID, Version: s.kind.GVK.Version}
		}
	}
	message := redact.Cut(s.kind.Hide(s.base(), problem.Err))
	return s.commit(metav1.Condition{Type: names.ReadyType, Status: metav1.ConditionFalse, Reason: names.ReasonFailed, Message: message})
}

// endWith ends the visit of an object that has a problem.
func (s *step) endWith(problem *Problem) {
	if s.showProblem(problem) != underway {
		s.rest(Rest{Problem: problem, Settled: true})
	}
}
