package engine_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/engine"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/testenv/modelrun"
	"github.com/gopf-dev/gopf/internal/testenv/modelserver"
	"github.com/gopf-dev/gopf/timer"
)

const (
	operatorName   = modelrun.Name
	ourFinalizer   = operatorName + "/finalizer"
	otherFinalizer = "example.com/other"
	retryDelay     = time.Minute
	timerPeriod    = 10 * time.Minute
	// poison is a result that the server refuses.
	poison = "a poison that is larger than all that any other handler has to store"
)

var theWidget = modelserver.Key{Kind: "Widget", Name: "w"}

type widget struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Size int64 `json:"size"`
	} `json:"spec"`
	Status struct {
		// Edits is counted up by handlers.
		Edits int `json:"edits,omitempty"`
	} `json:"status"`
}

type request = handler.Request[widget]

// spec is one handler of the operator.
type spec struct {
	id                      string
	cause                   registry.Cause
	after                   string
	bestEffort, noFinalizer bool
}

// order is what the test has a running call do next.
type order int

const (
	succeed order = iota
	fail
	wait
	giveUp
	returnPoison
	editMetadata
	editStatus
	save
	step
)

// call is a handler that is running, and waits for orders.
type call struct {
	spec
	ctx    context.Context
	orders chan order
	// obeying is set while it carries one out.
	obeying bool
}

// world is one object, one operator, and the API server between them.
type world struct {
	t        *rapid.T
	server   *modelserver.Server
	handlers []spec
	process  *modelrun.Process
	// refusal is what a write with poison in it meets.
	refusal modelserver.Fault

	// mu guards the rest, which handlers and the server's hooks use too.
	mu      sync.Mutex
	running []*call
	// faults are what the next writes meet.
	faults []modelserver.Fault
	model
	broken []string
}

func (w *world) breaks(format string, args ...any) {
	w.broken = append(w.broken, fmt.Sprintf(format, args...))
}

func (w *world) register(op handler.Registry, p *modelrun.Process) {
	widgets := handler.For[widget](op, modelserver.APIVersion, theWidget.Kind, handler.Labels("served"), handler.Timeout(1000*time.Hour))
	methods := map[registry.Cause]func(string, handler.Func[widget], ...handler.Option){
		registry.Create: widgets.OnCreate, registry.Delete: widgets.OnDelete, registry.Sync: widgets.OnSync, registry.Resume: widgets.OnResume,
		registry.Daemon: widgets.Daemon, registry.Event: widgets.OnEvent,
		registry.Update: func(id string, fn handler.Func[widget], opts ...handler.Option) {
			widgets.OnUpdate(id, fn, append(opts, handler.Field("spec.size"))...)
		},
		registry.Timer: func(id string, fn handler.Func[widget], opts ...handler.Option) {
			widgets.OnTimer(id, timer.Every(timerPeriod), fn, opts...)
		},
	}
	for _, h := range w.handlers {
		var opts []handler.Option
		if h.after != "" {
			opts = append(opts, handler.After(h.after))
		}
		if h.bestEffort {
			opts = append(opts, handler.BestEffort())
		}
		if h.noFinalizer {
			opts = append(opts, handler.NoFinalizer())
		}
		methods[h.cause](h.id, func(ctx context.Context, r *request) (any, error) { return w.handle(ctx, p, h, r) }, opts...)
	}
}

// locked runs fn for a process, unless that is dead.
func (w *world) locked(p *modelrun.Process, fn func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if p.Alive.Err() == nil {
		fn()
	}
}

func (w *world) handle(ctx context.Context, p *modelrun.Process, h spec, r *request) (result any, err error) {
	c := &call{spec: h, ctx: ctx, orders: make(chan order, 1)}
	w.locked(p, func() {
		w.t.Logf("    %s is called on version %s, attempt %d", h.id, r.Object.ResourceVersion, r.Attempt)
		w.checkCall(h, r)
		w.running = append(w.running, c)
	})
	last := succeed
	defer w.locked(p, func() {
		w.running = slices.DeleteFunc(w.running, func(other *call) bool { return other == c })
		w.noteEnd(h, r, last, ctx.Err() != nil && err != nil)
	})
	for h.cause != registry.Event {
		w.locked(p, func() { c.obeying = false })
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case last = <-c.orders:
		}
		switch last {
		case succeed:
			return r.Object.Spec.Size, nil
		case fail:
			return nil, handler.RetryAfter(retryDelay, errors.New("it failed"))
		case wait:
			return nil, handler.Wait(retryDelay, "it waits")
		case giveUp:
			return nil, handler.Permanent(errors.New("it gave up"))
		case returnPoison:
			return poison, nil
		case editMetadata:
			r.Edit(func(o *widget) { metav1.SetMetaDataAnnotation(&o.ObjectMeta, editsKey, o.Annotations[editsKey]+"x") })
			w.locked(p, func() { w.metadataEdits++ })
		case editStatus:
			r.Edit(func(o *widget) { o.Status.Edits++ })
			w.locked(p, func() { w.statusEdits++ })
		case save:
			_ = r.Save(ctx) // what it could not store is stored later
		case step:
			ran := false
			_, err := handler.Step(ctx, r, "step", func(context.Context) (bool, error) { ran = true; return true, nil })
			w.locked(p, func() { w.noteStep(h, ran, err); w.noteCreation(h, r) })
		}
	}
	return nil, nil
}

// editsKey is no part of the essence, so that the handlers' edits make no work.
const editsKey = "example.com/gopf-edits"

func (w *world) start() {
	var err error
	w.process, err = modelrun.Start(modelserver.Connection{Server: w.server, Judge: w.judge, Stored: w.stored}, w.register, func(options *engine.Options) {
		options.Log = funcr.New(func(_, line string) { w.t.Log("      ", line) }, funcr.Options{})
	})
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) judge(write modelserver.Write) (fault modelserver.Fault) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.faults) > 0 {
		fault, w.faults = w.faults[0], w.faults[1:]
	}
	if fault == modelserver.Denied && !write.Status { // it would fail the handler whose edit it is
		fault = modelserver.Unavailable
	}
	w.troubled = w.troubled || fault != modelserver.NoFault
	for _, result := range jsondoc.Child(write.After, "status") {
		if result == poison && (fault == modelserver.NoFault || fault == modelserver.LostReply) {
			fault = w.refusal
		}
	}
	w.losesReply = fault == modelserver.LostReply
	w.t.Logf("    write (status %v, dry run %v) meets fault %d", write.Status, write.DryRun, fault)
	return fault
}

func (w *world) stored(write modelserver.Write, version string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.checkWrite(&unstructured.Unstructured{Object: write.Before}, &unstructured.Unstructured{Object: write.After})
	if !w.losesReply {
		w.lastWritten, _ = strconv.Atoi(version)
	}
}

// settle lets the operator get as far as it can with no time passing, and ends the test on a broken promise.
func (w *world) settle() {
	synctest.Wait()
	o := w.server.Get(theWidget)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.checkAtRest(o); len(w.broken) > 0 {
		w.t.Fatalf("%s\n%s", w.broken[0], jsondoc.Text(o))
	}
}

func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	w.settle()
}

// idleCalls are the running calls that wait for an order.
func (w *world) idleCalls() []*call {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.running), func(c *call) bool { return c.obeying })
}

func (w *world) order(c *call, o order) {
	w.t.Logf("  %s gets order %d", c.id, o)
	w.with(func() { c.obeying = true })
	c.orders <- o
	w.settle()
}

func (w *world) with(fn func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	fn()
}
