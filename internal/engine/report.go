package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/data/redact"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// startRecording uses core Events, whose recorder counts a repeated message up
// instead of posting it again, and rations what one object can post.
func (e *Engine) startRecording() (stop func(), err error) {
	events, err := typedcorev1.NewForConfigAndClient(e.Config, e.HTTPClient)
	if err != nil {
		return nil, err
	}
	broadcaster := record.NewBroadcaster(record.WithContext(logr.NewContext(e.writes, e.Log)), record.WithCorrelatorOptions(record.CorrelatorOptions{
		SpamKeyFunc: func(event *corev1.Event) string { return string(event.InvolvedObject.UID) + event.Type + event.Reason },
	}))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: events.Events("")})
	e.recorder = broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: string(e.Name)}).WithLogger(e.Log)
	return broadcaster.Shutdown, nil
}

func quietly(log logr.Logger) func(*item) logr.Logger {
	return func(*item) logr.Logger { return log.V(2) }
}

func (k *kind) objectLog(o *object.Object) logr.Logger {
	return k.log.WithValues("namespace", o.Namespace, "name", o.Name)
}

func (k *kind) post(o *object.Object, eventType, reason, message string) {
	about := &corev1.ObjectReference{APIVersion: k.GVK.GroupVersion().String(), Kind: k.GVK.Kind, Namespace: o.Namespace, Name: o.Name, UID: o.UID}
	k.engine.recorder.Event(about, eventType, reason, redact.Cut(message))
}

// warn reports something in the log and on the object.
func (k *kind) warn(o *object.Object, reason, message string) {
	k.objectLog(o).Error(errors.New(message), "Problem with the object", "reason", reason)
	k.post(o, corev1.EventTypeWarning, reason, message)
}

// hide returns an error that shows none of the object's secret values.
func (k *kind) hide(o *object.Object, err error) error {
	if len(k.secretPaths) == 0 {
		return err
	}
	return errors.New(redact.Collect(k.secretPaths, o.Doc()).Hide(err.Error()))
}

func (c *call) Redact(values []string) { c.conceal(redact.Of(values...)) }

func (c *call) conceal(more redact.Secrets) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.concealed.Load(); known != nil {
		more = known.Plus(more)
	}
	c.concealed.Store(&more)
}

func (c *call) secrets() (concealed redact.Secrets) {
	if known := c.concealed.Load(); known != nil {
		concealed = *known
	}
	if len(c.kind.secretPaths) == 0 {
		return concealed
	}
	docs := []jsondoc.Doc{c.seen.Doc(), jsondoc.Parse(c.old), c.kind.newest(c.life).Doc()}
	if edited := c.edited.Load(); edited != nil {
		docs = append(docs, *edited)
	}
	return redact.Collect(c.kind.secretPaths, docs...).Plus(concealed)
}

// message is an error as it may be stored and posted.
func (c *call) message(err error) (text string) {
	defer func() {
		if recover() != nil { // a nil pointer in an error, most likely
			text = "the handler returned an error whose Error method panics"
		}
	}()
	return redact.Cut(c.secrets().Hide(err.Error()))
}

// setProblem reports why an object cannot be handled, once for each reason.
func (k *kind) setProblem(l *life, p *problem) {
	k.mu.Lock()
	previous, o := k.problems[l], l.object
	if delete(k.problems, l); p != nil {
		k.problems[l] = p.err
	}
	k.mu.Unlock()
	switch {
	case p == nil && previous != nil:
		k.metrics.Unhandled.Dec()
	case p != nil && previous == nil:
		k.metrics.Unhandled.Inc()
	}
	if p != nil && (previous == nil || previous.Error() != p.err.Error()) && k.engine.writes.Err() == nil {
		k.warn(o, p.reason, k.hide(o, p.err).Error())
	}
}

// report shows a call's outcome in the metrics, the log and, for a failure, an Event.
func (c *call) report() {
	k, h, log, outcome := c.kind, c.handler, c.request.Log, c.outcome
	k.metrics.Calls.WithLabelValues(h.ID, string(outcome.Verdict)).Inc()
	if !c.reported {
		c.reported = true
		k.metrics.Duration.WithLabelValues(h.ID).Observe(c.took.Seconds())
	}
	if panicked, ok := errors.AsType[*registry.PanicError](c.err); ok {
		log = log.WithValues("stack", panicked.Stack)
	}
	switch outcome.Verdict {
	case plan.Succeeded:
		if h.Cause&(registry.Timer|registry.Event|registry.Sync|registry.Resume) != 0 && c.request.Attempt == 1 {
			log = log.V(1)
		}
		log.Info("Handler succeeded")
	case plan.Waits:
		log.V(1).Info("Handler is waiting", "for", outcome.Message)
	case plan.Interrupted:
		log.V(1).Info("Handler was interrupted")
	case plan.Retries:
		log.Error(errors.New(outcome.Message), "Handler failed; will retry", "in", outcome.Delay.Round(time.Millisecond).String())
		k.post(c.seen, corev1.EventTypeWarning, "HandlerRetrying", h.ID+": "+outcome.Message)
	case plan.GaveUp:
		log.Error(errors.New(outcome.Message), "Handler failed; not retrying")
		k.post(c.seen, corev1.EventTypeWarning, "HandlerFailed", h.ID+": "+outcome.Message)
	}
}

// gauge is a metric that an object adds one to.
type gauge = prometheus.Gauge

func gaugesOf(k *kind, next plan.Plan, o *object.Object, held bool) (gauges []gauge) {
	for _, s := range next.Standings {
		switch {
		case s.Phase == plan.Resting:
			gauges = append(gauges, k.metrics.Failed.WithLabelValues(s.Handler.ID))
		case s.Unfinished() && s.Record.State == ledger.Retrying:
			gauges = append(gauges, k.metrics.Retrying.WithLabelValues(s.Handler.ID))
		default:
			continue
		}
		if o.Deleting && s.Handler.DelaysDeletion(held, o) && s.Unfinished() && !slices.Contains(gauges, k.metrics.StuckDeleting) {
			gauges = append(gauges, k.metrics.StuckDeleting)
		}
	}
	return gauges
}

func (k *kind) count(l *life, gauges []gauge) {
	for _, g := range gauges {
		g.Inc()
	}
	for _, g := range l.counted {
		g.Dec()
	}
	l.counted = gauges
}

// Close takes the engine's objects out of the metrics, once Watch and Work have returned.
func (e *Engine) Close() {
	for _, k := range e.kinds {
		k.mu.Lock()
		k.metrics.Unhandled.Sub(float64(len(k.problems)))
		for _, l := range k.lives {
			if !l.ended {
				k.metrics.Objects.Dec()
			}
			for ; l != nil; l = l.previous {
				if !l.visiting {
					k.count(l, nil)
				}
			}
		}
		k.mu.Unlock()
	}
}
