package engine_test

import (
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gopf-dev/gopf/internal/registry"
)

// model is the test's own account of what has happened, kept apart from the ledger.
type model struct {
	past map[string]*past
	// served is set once the object has its label, and deleted once its deletion was asked for.
	served, deleted, paused, stopping bool
	// nudges counts what rightly has a failed handler tried again at once.
	nudges int
	// troubled is set from a failed write until the operator has had time to mend it.
	troubled bool
	// lossy is set once a crash or a stop may have lost something.
	lossy bool
	// lastWritten is the version of the last write whose reply has arrived.
	lastWritten                int
	losesReply                 bool
	lastEvent                  int
	metadataEdits, statusEdits int
}

// past is what one handler has done.
type past struct {
	// unsure is set if a crash may have lost its last outcome.
	unsure, unstored bool
	called           bool
	last             order
	everDone         bool
	// size is what it last succeeded on.
	size     int64
	failures int
	nudges   int
	ended    time.Time
	stepped  bool
}

func (p *past) isDone() bool { return p.called && p.last == succeed }

func (w *world) of(causes registry.Cause) []spec {
	return slices.DeleteFunc(slices.Clone(w.handlers), func(h spec) bool { return h.cause&causes == 0 })
}

func (w *world) needsFinalizer() bool {
	return slices.ContainsFunc(w.of(registry.Delete), func(h spec) bool { return !h.noFinalizer })
}

func (w *world) checkCall(h spec, r *request) {
	p := w.past[h.id]
	version, _ := strconv.Atoi(r.Object.ResourceVersion)
	switch {
	case w.stopping:
		w.breaks("promise 20: %s was called after the order to stop", h.id)
	case slices.ContainsFunc(w.running, func(c *call) bool { return c.id == h.id || c.cause != registry.Daemon && h.cause != registry.Daemon }):
		w.breaks("promise 1: %s was called beside another handler", h.id)
	case !w.served:
		w.breaks("promise 9: %s was called on an object that does not match", h.id)
	case w.paused:
		w.breaks("%s was called on a paused object", h.id)
	case h.cause == registry.Event:
		if version < w.lastEvent {
			w.breaks("promise 11: the event of version %d came after that of %d", version, w.lastEvent)
		}
		w.lastEvent = version
	case version < w.lastWritten && h.cause != registry.Daemon: // a write may overtake its start
		w.breaks("promise 2: %s saw version %d after %d was written", h.id, version, w.lastWritten)
	case (h.cause == registry.Delete) != w.deleted:
		w.breaks("promises 10 and 13: %s was called while deleted is %v", h.id, w.deleted)
	case w.needsFinalizer() && !h.noFinalizer && !slices.Contains(r.Object.Finalizers, ourFinalizer):
		w.breaks("promise 12: %s was called without the finalizer", h.id)
	case h.after != "" && !w.past[h.after].everDone:
		w.breaks("promise 4: %s was called before %s succeeded", h.id, h.after)
	case h.cause&(registry.Create|registry.Delete) == 0 && slices.ContainsFunc(w.of(registry.Create), func(c spec) bool { return !w.past[c.id].everDone }):
		w.breaks("promise 4: %s was called before the creation was through", h.id)
	case h.cause == registry.Update && len(r.Diff) == 0:
		w.breaks("promise 5: %s was called with an empty diff", h.id)
	case p.unsure || !p.called, h.noFinalizer && p.last == fail: // once the object is gone, it has one last try at once
	case p.isDone() && (h.cause&(registry.Create|registry.Delete|registry.Resume|registry.Daemon) != 0 || h.cause == registry.Update && p.size == r.Object.Spec.Size):
		w.breaks("promises 2 and 16: %s was called again after its success", h.id)
	case p.isDone() && h.cause == registry.Timer && time.Since(p.ended) < timerPeriod:
		w.breaks("promise 10: %s ran again after %v", h.id, time.Since(p.ended))
	case p.last == fail && p.nudges == w.nudges && time.Since(p.ended) < retryDelay, p.last == giveUp && p.nudges == w.nudges && h.cause != registry.Sync:
		w.breaks("promise 7: %s was retried too soon", h.id)
	case p.last == fail && h.cause != registry.Daemon && r.Attempt != p.failures+1:
		w.breaks("promise 7: attempt %d of %s follows %d failures", r.Attempt, h.id, p.failures)
	}
	p.failures, p.nudges = r.Attempt-1, w.nudges
}

func (w *world) noteEnd(h spec, r *request, last order, interrupted bool) {
	p := w.past[h.id]
	if interrupted {
		p.unsure = true
		return
	}
	p.called, p.last, p.unsure, p.unstored, p.ended = true, last, false, true, time.Now()
	switch last {
	case succeed:
		p.everDone, p.size = true, r.Object.Spec.Size
		w.noteCreation(h, r)
	case returnPoison: // it counts as a success until the server refuses it
		p.everDone = true
		w.noteCreation(h, r)
	case giveUp:
		p.everDone = p.everDone || h.bestEffort
	case fail:
		p.failures++
	default:
	}
}

// noteCreation allows an update that undoes what a late create handler saw.
func (w *world) noteCreation(h spec, r *request) {
	for _, update := range w.of(registry.Update) {
		if p := w.past[update.id]; h.cause == registry.Create && p.called && p.size != r.Object.Spec.Size {
			p.unsure = true
		}
	}
}

func (w *world) noteStep(h spec, ran bool, err error) {
	p := w.past[h.id]
	if h.cause != registry.Create || err != nil {
		return
	}
	if ran && p.stepped {
		w.breaks("the step of %s ran again after it had returned", h.id)
	}
	p.stepped = true
}

func (w *world) checkWrite(before, after *unstructured.Unstructured) {
	has := func(o *unstructured.Unstructured, finalizer string) bool {
		return slices.Contains(o.GetFinalizers(), finalizer)
	}
	switch {
	case !w.served:
		w.breaks("promise 9: an object that has never matched was written to")
	case has(before, otherFinalizer) != has(after, otherFinalizer):
		w.breaks("promise 12: another finalizer was disturbed")
	case before.Object["spec"].(map[string]any)["size"] != after.Object["spec"].(map[string]any)["size"]:
		w.breaks("promise 14: the spec was changed")
	case has(before, ourFinalizer) && !has(after, ourFinalizer):
		for _, h := range w.of(registry.Delete) {
			if !h.noFinalizer && !w.past[h.id].everDone {
				w.breaks("promise 12: the finalizer went before %s was done", h.id)
			}
		}
	}
}

// checkAtRest is for whenever the operator is waiting.
func (w *world) checkAtRest(o *unstructured.Unstructured) {
	serial := slices.ContainsFunc(w.running, func(c *call) bool { return c.cause != registry.Daemon })
	for _, c := range w.running {
		if w.deleted && c.cause != registry.Delete {
			w.breaks("promise 13: %s was not cancelled by the deletion", c.id)
		}
	}
	if o != nil {
		edits, _, _ := unstructured.NestedInt64(o.Object, "status", "edits")
		if len(o.GetAnnotations()[editsKey]) > w.metadataEdits || int(edits) > w.statusEdits {
			w.breaks("promise 14: an edit was made twice")
		}
	}
	if !serial && !w.troubled {
		for _, p := range w.past {
			p.unstored = false
		}
	}
}

// noteRestart forgets what the operator need not have stored. sure says that it has stored all that it should.
func (w *world) noteRestart(sure bool) {
	w.lossy = w.lossy || !sure
	for _, h := range w.handlers {
		p := w.past[h.id]
		interrupted := slices.ContainsFunc(w.running, func(c *call) bool { return c.id == h.id })
		p.unsure = p.unsure || interrupted || p.unstored && !sure || h.cause&(registry.Create|registry.Update|registry.Delete) == 0
	}
	w.running, w.stopping, w.lastEvent = nil, false, 0
}
