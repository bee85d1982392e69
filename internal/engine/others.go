package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"

	"github.com/gopf-dev/gopf/internal/engine/cache"
	"github.com/gopf-dev/gopf/internal/engine/dependency"
	"github.com/gopf-dev/gopf/internal/engine/metrics"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/engine/requires"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
)

// others is what one kind's planner knows beyond an object.
type others struct{ *kind }

func (o others) CanCall(h *registry.Handler, parent *object.Object) bool {
	// A resource has to know every other object's ledger.
	return o.engine.families.Ready(h, parent) && (h.Resource == nil || o.watcher.Tried())
}

func (o others) Availability(d *registry.Dependency) plan.Availability {
	return o.engine.monitors[d].State()
}

func (o others) Target(dependent, target plan.Ref) (plan.Target, bool) {
	w := o.engine.kind(target.Kind.GVK).watcher
	known := w.HasListed(target.Key.Namespace) || w.IsUnserved() // first, since the listing fills the graph
	if resource := w.Resource(); resource != nil && !resource.Namespaced {
		target.Key.Namespace = ""
	}
	return o.engine.graph.Target(dependent, target), known
}

func (o others) Dependents(target plan.Ref) []plan.Dependent {
	return o.engine.graph.Dependents(target)
}

func (e *Engine) addPrerequisites() {
	e.graph = requires.New(e.Name, func(ref plan.Ref) { e.kind(ref.Kind.GVK).cache.TellName(ref.Key, plan.Woken{}) })
	e.census = &requires.Census{Graph: e.graph}
	e.monitors = map[*registry.Dependency]*dependency.Monitor[item]{}
	for _, d := range e.Registry.Dependencies {
		e.monitors[d] = dependency.New(d, e.Log, metrics.DependencyUp(string(e.Name), d.Name), e.Now, func(it item, after time.Duration) {
			if queue := e.queue.Load(); queue != nil {
				(*queue).AddWithOpts(priorityqueue.AddOpts{Priority: new(int(cache.Woken)), After: after}, it)
			}
		})
	}
}

// lastOutage is when the server or a dependency last kept timers from running, or zero.
func (k *kind) lastOutage() time.Time {
	last := k.outage.lastSeen()
	for _, monitor := range k.engine.monitors {
		if back := monitor.CameBack(); back.After(last) {
			last = back
		}
	}
	return last
}

// blameDependency marks a failure that one of the handler's dependencies explains.
func (e *Engine) blameDependency(h *registry.Handler, ended plan.Ended) plan.Ended {
	isDown := func(d *registry.Dependency) bool { return e.monitors[d].IsToBlame(e.running) }
	if wait, ok := errors.AsType[*registry.WaitError](ended.Err); ok && wait.AfterFailure {
		_ = slices.ContainsFunc(h.Dependencies, isDown) // the wait stands, but other objects are spared it
	} else if ended.MayBeOutage() && slices.ContainsFunc(h.Dependencies, isDown) {
		ended.Err = registry.ErrUnavailable
	}
	return ended
}

func unanswered(err error) plan.Reply {
	if err != nil {
		return plan.Reply{Result: plan.Unanswered, Err: err}
	}
	return plan.Reply{}
}

func (e *Engine) checkTarget(ctx context.Context, target plan.Target) plan.Reply {
	text, err := e.Read(ctx, target.Kind.GVK, target.Key)
	if err != nil {
		return unanswered(client.IgnoreNotFound(err))
	}
	o, err := object.Parser{Operator: e.Name, Kind: target.Kind.GVK}.Parse(text)
	if err != nil {
		return unanswered(err)
	}
	return plan.Reply{Admits: o.UID == target.UID && !e.graph.IsGoing(target.Kind, o)}
}

func (e *Engine) countDependents(ctx context.Context, count plan.CountDependents) (reply plan.Reply) {
	for _, k := range e.kinds {
		if !k.registered.Requires(count.Target.Kind) {
			continue
		}
		resource, err := e.cluster.Discover(ctx, k.GVK)
		if _, notServed := errors.AsType[*kube.NotServedError](err); notServed {
			continue
		} else if err != nil {
			return unanswered(err)
		}
		namespaces, fixed := e.Scope.Names()
		if !fixed || !resource.Namespaced || count.Target.Key.Namespace != "" {
			namespaces = []string{count.Target.Key.Namespace}
		}
		for _, namespace := range namespaces {
			if !resource.Namespaced && namespace != "" {
				continue
			}
			found, err := e.census.Dependents(ctx, count.Target, k.registered, resource, namespace, count.Fresh)
			if err != nil {
				return unanswered(err)
			}
			reply.Dependents = append(reply.Dependents, found...)
		}
	}
	return reply
}

// deleteDependent goes by the server, since a deletion that orphans may just have freed it.
func (e *Engine) deleteDependent(ctx context.Context, d plan.DeleteDependent) plan.Reply {
	resource := e.kind(d.Kind.GVK).resource()
	if resource == nil {
		return plan.Reply{}
	}
	text, err := resource.Get(ctx, d.Key)
	metadata := gjson.Get(text, "metadata")
	owned := slices.ContainsFunc(metadata.Get("ownerReferences.#.uid").Array(), func(uid gjson.Result) bool { return uid.Str == string(d.Owner) })
	if err == nil && owned {
		err = resource.Delete(ctx, d.Key, metadata.Get("resourceVersion").Str)
	}
	if apierrors.IsNotFound(err) {
		return plan.Reply{}
	}
	return unanswered(err)
}

// RecheckDependencies has those that are down checked now, and their handlers go on if they are back.
func (e *Engine) RecheckDependencies() {
	for _, monitor := range e.monitors {
		if monitor.State() != plan.Available && e.queue.Load() != nil {
			monitor.Recheck(e.running)
			e.wakeAll()
		}
	}
}

// HasHeard reports whether a version of an object has reached the handlers of those that
// own, read or require it. The empty version is that of an object that is gone.
func (e *Engine) HasHeard(kind schema.GroupKind, key types.NamespacedName, version string, objectLabels labels.Set) bool {
	for _, k := range e.kinds {
		if k.Required && k.GVK.GroupKind() == kind && e.Scope.Contains(key.Namespace) &&
			(k.Selector == nil || k.Selector.Matches(objectLabels)) && !k.cache.HasShown(key, version) {
			return false
		}
	}
	return e.families.HasHeard(kind, key, version, objectLabels) && e.follows.HasHeard(kind, key, version)
}
