package engine_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/testenv/modelserver"
	"github.com/gopf-dev/gopf/status"
)

// TestMain fixes the seed, unless -rapid.seed gives another.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "14", "rapid.checks": "100", "rapid.steps": "50", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func newWorld(t *rapid.T) *world {
	w := &world{t: t, server: modelserver.New(theWidget.Kind), model: model{past: map[string]*past{}}}
	for _, cause := range []registry.Cause{
		registry.Create, registry.Update, registry.Delete, registry.Timer, registry.Event, registry.Resume, registry.Sync, registry.Daemon,
	} {
		most := 1
		if cause&(registry.Create|registry.Update|registry.Delete) != 0 {
			most = 2
		}
		for i := range rapid.IntRange(0, most).Draw(t, cause.String()+" handlers") {
			h := spec{id: fmt.Sprintf("%s%d", cause, i), cause: cause}
			if cause == registry.Delete {
				h.bestEffort, h.noFinalizer = rapid.Bool().Draw(t, "best effort"), i == 1 && rapid.Bool().Draw(t, "no finalizer")
			}
			if i == 1 && cause != registry.Update && !h.noFinalizer && rapid.Bool().Draw(t, "after") {
				h.after = cause.String() + "0"
			}
			w.handlers, w.past[h.id] = append(w.handlers, h), &past{}
		}
	}
	w.handlers = rapid.Permutation(w.handlers).Draw(t, "order")
	w.refusal = rapid.SampledFrom([]modelserver.Fault{modelserver.Invalid, modelserver.Denied, modelserver.TooLarge}).Draw(t, "refusal of poison")
	metadata := jsondoc.Doc{}
	if rapid.Bool().Draw(t, "another finalizer") {
		metadata["finalizers"] = []any{otherFinalizer}
	}
	w.server.Create(theWidget, jsondoc.Doc{"metadata": metadata, "spec": jsondoc.Doc{"size": int64(0)}})
	return w
}

// change is someone else's write.
func (w *world) change(patch jsondoc.Doc, note func()) {
	if w.server.Get(theWidget) != nil {
		w.with(note)
		w.server.Patch(theWidget, patch)
		w.settle()
	}
}

func (w *world) annotate(key string, value any, note func()) {
	w.change(jsondoc.Doc{"metadata": jsondoc.Doc{"annotations": jsondoc.Doc{operatorName + "/gopf-" + key: value}}}, note)
}

func (w *world) serve() {
	w.change(jsondoc.Doc{"metadata": jsondoc.Doc{"labels": jsondoc.Doc{"served": "yes"}}}, func() { w.served = true })
}

func (w *world) pause(paused bool) {
	w.annotate("paused", fmt.Sprint(paused), func() { w.paused = paused })
}

func (w *world) restart(crash bool) {
	sure := false
	w.with(func() {
		if w.stopping, sure = true, !crash && !w.troubled && len(w.faults) == 0; crash {
			w.process.Kill()
		}
	})
	if err := w.process.Stop(); err != nil {
		w.t.Fatalf("promise 20: %v", err)
	}
	w.with(func() { w.noteRestart(sure) })
	w.start()
	w.settle()
}

// calm gives the operator the time to mend its failed writes.
func (w *world) calm() {
	w.with(func() { w.faults = nil })
	w.pass(15 * time.Second)
	w.with(func() { w.troubled = false })
}

func (w *world) actions() map[string]func(*rapid.T) {
	orders := func(choices ...order) func(*rapid.T) {
		return func(t *rapid.T) {
			if calls := w.idleCalls(); len(calls) > 0 {
				w.order(calls[rapid.IntRange(0, len(calls)-1).Draw(t, "call")], rapid.SampledFrom(choices).Draw(t, "order"))
			}
		}
	}
	rarely := func(action func(*rapid.T)) func(*rapid.T) {
		return func(t *rapid.T) {
			if rapid.IntRange(0, 3).Draw(t, "chance") == 3 {
				action(t)
			}
		}
	}
	return map[string]func(*rapid.T){
		"a call succeeds": orders(succeed), "another succeeds": orders(succeed), "a third succeeds": orders(succeed),
		"a call ends badly":    orders(fail, wait, giveUp, returnPoison),
		"a call makes changes": orders(editMetadata, editStatus, save, step),
		"a call makes more":    orders(editMetadata, editStatus, save, step),
		"edit": func(t *rapid.T) {
			w.change(jsondoc.Doc{"spec": jsondoc.Doc{"size": rapid.Int64Range(0, 2).Draw(t, "size")}}, func() { w.nudges++ })
		},
		"writes fail": func(t *rapid.T) {
			faults := []modelserver.Fault{modelserver.NoFault, modelserver.Unavailable, modelserver.LostReply, modelserver.Overtaken}
			drawn := rapid.SliceOfN(rapid.SampledFrom(faults), 1, 6).Draw(t, "faults")
			if rapid.Bool().Draw(t, "a policy denies them") {
				drawn = slices.Repeat([]modelserver.Fault{modelserver.Denied}, rapid.IntRange(1, 40).Draw(t, "denials"))
			}
			w.with(func() { w.faults = drawn })
		},
		"calm": func(*rapid.T) { w.calm() },
		"time passes": func(t *rapid.T) {
			w.pass(rapid.SampledFrom([]time.Duration{time.Second, retryDelay, timerPeriod}).Draw(t, "time"))
		},
		"restart": rarely(func(t *rapid.T) { w.restart(rapid.Bool().Draw(t, "crash")) }),
		"pause":   rarely(func(*rapid.T) { w.pause(!w.paused) }),
		"delete":  rarely(func(*rapid.T) { w.remove() }),
		"cut the watch": rarely(func(*rapid.T) {
			w.pass(2 * time.Second) // the reflector backs off after a watch that was very short
			w.server.CutWatches()
			w.settle()
		}),
		"erase the ledger": rarely(func(*rapid.T) {
			if w.calm(); !w.paused && !w.deleted && !slices.ContainsFunc(w.idleCalls(), func(c *call) bool { return c.cause != registry.Daemon }) {
				w.change(jsondoc.Doc{"status": jsondoc.Doc{"gopf": nil}}, func() {})
			}
		}),
	}
}

func (w *world) remove() {
	w.with(func() { w.deleted = true })
	w.server.Delete(theWidget)
	w.settle()
}

// quiesce has every handler succeed.
func (w *world) quiesce() {
	w.calm()
	w.pause(false)
	for round := range 2 {
		w.annotate("retry", fmt.Sprint(round), func() { w.nudges++ })
		w.pass(retryDelay)
		for calls := 0; len(w.idleCalls()) > 0; calls++ {
			if calls > 10*len(w.handlers) {
				w.t.Fatal("the operator does not come to rest")
			}
			w.order(w.idleCalls()[0], succeed)
		}
	}
}

func (w *world) checkEnd() {
	t, o := w.t, w.server.Get(theWidget)
	if w.deleted {
		if o != nil && slices.Contains(o.GetFinalizers(), ourFinalizer) {
			t.Fatalf("promise 13: the finalizer is stuck: %s", jsondoc.Text(o))
		}
		return
	}
	size, _, _ := unstructured.NestedInt64(o.Object, "spec", "size")
	fields := status.Fields(jsondoc.Child(o.Object, "status"))
	for _, h := range w.of(registry.Create | registry.Update | registry.Sync) {
		switch p := w.past[h.id]; {
		case h.cause == registry.Update && !p.called:
		case !p.isDone() && (!p.unsure || h.cause != registry.Update):
			t.Fatalf("promises 3 and 7: %s has not succeeded: %s", h.id, jsondoc.Text(o))
		case p.unsure:
		case h.cause != registry.Create && p.size != size:
			t.Fatalf("promise 5: %s has completed on size %d, not %d", h.id, p.size, size)
		case fields[h.id] != p.size:
			t.Fatalf("promise 14: the result of %s is %v, not %d", h.id, fields[h.id], p.size)
		}
	}
	if ready, _ := fields.Condition("Ready"); len(w.of(registry.Create|registry.Update|registry.Sync|registry.Delete)) > 0 && ready.Reason != "Succeeded" {
		t.Fatalf("promise 18: all is done, and the object is %s", jsondoc.Text(o))
	}
	if edits := strings.Count(o.GetAnnotations()[editsKey], "x"); !w.lossy && edits != w.metadataEdits {
		t.Fatalf("promise 14: %d of %d edits are stored", edits, w.metadataEdits)
	}
	w.checkIdleness()
}

// checkIdleness restarts the operator, whose handlers then have nothing new to say.
func (w *world) checkIdleness() {
	for _, timerRuns := range []bool{false, true} {
		if timerRuns {
			w.pass(timerPeriod)
		}
		for len(w.idleCalls()) > 0 {
			w.order(w.idleCalls()[0], succeed)
		}
	}
	before := w.server.Get(theWidget)
	w.restart(false)
	for len(w.idleCalls()) > 0 {
		w.order(w.idleCalls()[0], succeed)
	}
	after := w.server.Get(theWidget)
	for _, h := range w.of(registry.Resume | registry.Daemon) { // the size is their result, and they do not follow it
		if before.Object["status"] == nil || jsondoc.Child(before.Object, "status")[h.id] != jsondoc.Child(after.Object, "status")[h.id] {
			return
		}
	}
	if before.GetResourceVersion() != after.GetResourceVersion() {
		w.t.Fatalf("promise 6: a restart turned\n%s\ninto\n%s", jsondoc.Text(before), jsondoc.Text(after))
	}
}

// The real planner, loop, cache and writer run against a model of the server, through
// every cause and every outcome of a write.
func TestTheEngineKeepsItsPromises(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			w := newWorld(t)
			w.start()
			defer func() { w.process.End() }()
			w.settle()
			w.serve()
			t.Repeat(w.actions())
			w.quiesce()
			w.checkEnd()
		})
	})
}
