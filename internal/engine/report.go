package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/gopf-dev/gopf/internal/data/redact"
	"github.com/gopf-dev/gopf/internal/engine/call"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
)

// startRecording uses core Events, whose recorder counts a repeated message up
// instead of posting it again, and rations what one object can post.
func (e *Engine) startRecording() (stop func(), err error) {
	events, err := typedcorev1.NewForConfigAndClient(e.Config, e.HTTPClient)
	if err != nil {
		return nil, err
	}
	log := e.Log
	if !slices.ContainsFunc(e.kinds, func(k *kind) bool { return !k.Adapted }) { // such an operator may have no permission to post
		log = logr.Discard()
	}
	broadcaster := record.NewBroadcaster(record.WithContext(logr.NewContext(e.writes, log)), record.WithCorrelatorOptions(record.CorrelatorOptions{
		SpamKeyFunc: func(event *corev1.Event) string { return string(event.InvolvedObject.UID) + event.Type + event.Reason },
	}))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: events.Events("")})
	e.recorder = broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: string(e.Name)}).WithLogger(e.Log)
	return broadcaster.Shutdown, nil
}

func quietly(log logr.Logger) func(*item) logr.Logger {
	return func(*item) logr.Logger { return log.V(2) }
}

func (k *kind) objectLog(key types.NamespacedName) logr.Logger {
	return k.log.WithValues("namespace", key.Namespace, "name", key.Name)
}

func (k *kind) post(o *object.Object, eventType, reason, message string) {
	if k.Adapted && k.IsOnlyRead() {
		return
	}
	about := &corev1.ObjectReference{APIVersion: k.GVK.GroupVersion().String(), Kind: k.GVK.Kind, Namespace: o.Namespace, Name: o.Name, UID: o.UID}
	k.engine.recorder.Event(about, eventType, reason, redact.Cut(message))
}

// warn reports something in the log and on the object.
func (k *kind) warn(o *object.Object, reason, message string) {
	k.objectLog(o.Key()).Error(errors.New(message), "Problem with the object", "reason", reason)
	k.post(o, corev1.EventTypeWarning, reason, message)
}

// maxPathsLogged bounds the changed paths in a success's line.
const maxPathsLogged = 20

// report shows a call's outcome in the metrics, the log and, for a failure, an Event.
func (v *visit) report(r plan.Report) {
	k, h, outcome := v.kind, r.Handler, r.Outcome
	k.metrics.Calls.WithLabelValues(h.ID, string(outcome.Verdict)).Inc()
	var log logr.Logger
	if c := v.callOf(r.Attempt); c != nil {
		log, v.State.calls = c.Log(), slices.DeleteFunc(v.State.calls, func(other *call.Call) bool { return other == c })
		k.metrics.Duration.WithLabelValues(h.ID).Observe(r.Took.Seconds())
	} else { // the outcome has been revised
		log = k.objectLog(v.Key).WithValues("handler", h.ID, "attempt", r.Number)
	}
	if len(v.State.calls) == 0 {
		v.State.calls = nil
	}
	if panicked, ok := errors.AsType[*registry.PanicError](r.Err); ok {
		log = log.WithValues("stack", panicked.Stack)
	}
	switch outcome.Verdict {
	case plan.Succeeded:
		if r.Routine {
			log = log.V(1)
		}
		log.Info("Handler succeeded", changedPaths(r.Diff)...)
	case plan.Waits:
		if log.V(1).Info("Handler is waiting", "for", outcome.Message); r.Alarming {
			k.warn(r.Object, outcome.Reason, h.ID+": "+outcome.Message)
		}
	case plan.Interrupted:
		log.V(1).Info("Handler was interrupted")
	case plan.Retries:
		log.Error(errors.New(outcome.Message), "Handler failed; will retry", "in", outcome.Delay.Round(time.Millisecond).String())
		k.post(r.Object, corev1.EventTypeWarning, "HandlerRetrying", h.ID+": "+outcome.Message)
	case plan.GaveUp:
		log.Error(errors.New(outcome.Message), "Handler failed; not retrying")
		k.post(r.Object, corev1.EventTypeWarning, "HandlerFailed", h.ID+": "+outcome.Message)
	}
}

// changedPaths is a key and a value for the log, if anything has changed. It has no values, which may be secret.
func changedPaths(diff []registry.Change) []any {
	if len(diff) == 0 {
		return nil
	}
	var paths []string
	for _, change := range diff[:min(len(diff), maxPathsLogged)] {
		paths = append(paths, change.Path)
	}
	if more := len(diff) - len(paths); more > 0 {
		paths = append(paths, fmt.Sprint(more, " more"))
	}
	return []any{"changed", redact.Cut(strings.Join(paths, ", "))}
}

// account shows how a visit has ended.
func (v *visit) account(rest plan.Rest) {
	k, s := v.kind, &v.State
	k.setProblem(s, rest)
	if !rest.Marked {
		return
	}
	if paused := (plan.Mark{Kind: plan.MarkPaused}); slices.Contains(rest.Marks, paused) && !slices.Contains(s.marks, paused) {
		k.objectLog(v.Key).Info("The object is paused")
		k.post(rest.Object, corev1.EventTypeWarning, "Paused", "no handler is called until the annotation "+k.Operator.Paused()+" is removed")
	}
	k.mark(s, rest.Marks)
}

// setProblem reports why an object cannot be handled, once for each reason.
func (k *kind) setProblem(s *state, rest plan.Rest) {
	p := rest.Problem
	if p == nil {
		if _, had := k.problems.LoadAndDelete(s); had {
			k.metrics.Unhandled.Dec()
		}
		return
	}
	previous, had := k.problems.Swap(s, p.Err)
	if !had {
		k.metrics.Unhandled.Inc()
	}
	if (!had || previous.(error).Error() != p.Err.Error()) && k.engine.writes.Err() == nil {
		k.warn(rest.Object, p.Reason, k.Hide(rest.Object, p.Err))
	}
}

func (k *kind) mark(s *state, marks []plan.Mark) {
	for _, mark := range marks {
		k.gaugeOf(mark).Inc()
	}
	for _, mark := range s.marks {
		k.gaugeOf(mark).Dec()
	}
	s.marks = marks
}

func (k *kind) gaugeOf(mark plan.Mark) prometheus.Gauge {
	switch mark.Kind {
	case plan.MarkRetrying:
		return k.metrics.Retrying.WithLabelValues(mark.Handler)
	case plan.MarkFailed:
		return k.metrics.Failed.WithLabelValues(mark.Handler)
	case plan.MarkBackfill:
		return k.metrics.Backfill.WithLabelValues(mark.Handler)
	case plan.MarkResource:
		return k.metrics.Resources.WithLabelValues(mark.Handler, mark.State)
	case plan.MarkPaused:
		return k.metrics.Paused
	default:
		return k.metrics.StuckDeleting
	}
}

// Close takes the engine's objects out of the metrics, once Watch and Work have returned.
func (e *Engine) Close() {
	for _, k := range e.kinds {
		for _, s := range k.cache.Close() {
			k.unaccount(s)
		}
	}
	if e.shares != nil {
		e.shares.metrics.Held.Set(0)
	}
}

// unaccount takes an object out of the metrics.
func (k *kind) unaccount(s *state) {
	k.setProblem(s, plan.Rest{})
	k.mark(s, nil)
}
