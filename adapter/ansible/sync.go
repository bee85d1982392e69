package ansible

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gopf-dev/gopf/adapter/internal/sdk"
	"github.com/gopf-dev/gopf/handler"
)

// lastRun is what an object remembers of its last run, if that succeeded.
type lastRun struct {
	generation          int64
	labels, annotations map[string]string
	next                time.Time
	dependents          []*unstructured.Unstructured
}

// lastRun keeps apart the watches of a kind's versions.
func (w *watch) lastRun(r *sdk.Request) *lastRun {
	runs := handler.Memo[map[*watch]*lastRun](r)
	if *runs == nil {
		*runs = map[*watch]*lastRun{}
	}
	if (*runs)[w] == nil {
		(*runs)[w] = &lastRun{}
	}
	return (*runs)[w]
}

func (w *watch) sync(ctx context.Context, r *sdk.Request) (any, error) {
	if w.Finalizer != nil {
		sdk.Finalizers{w.Finalizer.Name}.Remove(r)
	}
	last := w.lastRun(r)
	needless := w.isNeedless(r.Object, last)
	last.labels, last.annotations = r.Object.GetLabels(), r.Object.GetAnnotations()
	var err error
	if !needless {
		err = w.reconcile(ctx, r, last)
	}
	// If one of these has changed meanwhile, the next call comes at once.
	for _, o := range last.dependents {
		err = cmp.Or(err, r.Follow(o))
	}
	r.ResyncAfter(time.Until(last.next))
	return nil, err
}

// isNeedless reports whether a call is for labels or annotations that start no run.
// A role that writes the time into one would otherwise never rest.
func (w *watch) isNeedless(o *unstructured.Unstructured, last *lastRun) bool {
	if o.GetGeneration() == 0 || o.GetGeneration() != last.generation || !time.Now().Before(last.next) {
		return false
	}
	now := o.GetAnnotations()
	changed := !maps.Equal(o.GetLabels(), last.labels)
	for _, side := range []map[string]string{now, last.annotations} {
		for key := range side {
			if now[key] == last.annotations[key] || strings.Contains(key, "/gopf-") {
				continue
			}
			if changed = true; w.WatchAnnotationsChanges || strings.HasPrefix(key, prefix) {
				return false
			}
		}
	}
	return changed
}

func (w *watch) reconcile(ctx context.Context, r *sdk.Request, last *lastRun) error {
	last.generation, last.dependents = 0, nil
	generation := r.Object.GetGeneration()
	period, err := w.Period(r.Object, prefix+"reconcile-period", w.options.Period)
	if err != nil {
		w.reportEnd(r, nil, err)
		return err
	}
	seen, err := w.newDependents(ctx, r)
	if err != nil {
		return err
	}
	again, err := w.run(ctx, r, &w.content, seen)
	if last.dependents = seen.all(); err == nil {
		last.generation, last.next = generation, time.Now().Add(cmp.Or(again, period))
	}
	return err
}

func (w *watch) finalize(ctx context.Context, r *sdk.Request) error {
	seen, err := w.newDependents(ctx, r)
	if err != nil {
		return err
	}
	again, err := w.run(ctx, r, &w.Finalizer.content, seen)
	if err == nil && again > 0 {
		return handler.Wait(again, "the finalizer asked to run again")
	}
	return err
}

// run plays the content between its conditions, and returns the delay of a requeue_after task.
func (w *watch) run(ctx context.Context, r *sdk.Request, c *content, seen *dependents) (again time.Duration, err error) {
	if err := w.reportStart(ctx, r); err != nil {
		return 0, err
	}
	outcome, err := w.play(ctx, r, c, seen)
	if err == nil && outcome.RequeueAfter != "" {
		if again, err = time.ParseDuration(outcome.RequeueAfter); err == nil {
			return max(again, time.Second), nil
		}
		err = fmt.Errorf("requeue_after: %w", err)
	}
	if ctx.Err() == nil {
		w.reportEnd(r, outcome, err)
	}
	if err == nil {
		r.Log.Info("Ansible finished", "ok", outcome.OK, "changed", outcome.Changed)
	}
	return 0, err
}
