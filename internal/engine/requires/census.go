package requires

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
)

// keepCensus is how long a listing is kept for other targets that were deleted before it began.
const keepCensus = 5 * time.Second

// Census asks the server for the dependents that the graph may not have yet. One
// listing serves all the targets that were deleted before it, or emptying a namespace
// would list it once for each.
type Census struct {
	Graph *Graph

	listing singleflight.Group
	// recent holds a *count for each kind and namespace.
	recent sync.Map
}

type count struct {
	// began is a tick of the graph.
	began uint64
	// byTarget has the objects with our finalizer, by their targets' kinds and names, and by the UIDs that admitted them.
	byTarget map[plan.Ref][]counted
	byUID    map[string][]counted
}

type counted struct {
	plan.Ref
	*node
}

// Dependents is Graph.Dependents for one kind in one namespace or all, by a consistent
// read. With fresh, no earlier listing will do.
func (c *Census) Dependents(ctx context.Context, target plan.Target, kind *registry.Kind, resource *kube.Resource, namespace string, fresh bool) ([]plan.Dependent, error) {
	g, key := c.Graph, kind.GVK.String()+" "+namespace
	g.mu.Lock()
	since, known := g.deletedAt[target.Ref]
	g.mu.Unlock()
	if fresh || !known {
		since = g.ticks.Add(1)
	}
	last, _ := c.recent.Load(key)
	for last == nil || last.(*count).began < since {
		var err error
		if last, err, _ = c.listing.Do(key, func() (any, error) { return c.take(ctx, key, kind, resource, namespace) }); err != nil {
			return nil, err
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	var found []plan.Dependent
	for _, dependent := range slices.Concat(last.(*count).byTarget[anywhere(target.Ref)], last.(*count).byUID[string(target.UID)]) {
		found = g.appendDependent(found, target.Ref, dependent.Ref, dependent.node)
	}
	return sorted(found), nil
}

func (c *Census) take(ctx context.Context, key string, kind *registry.Kind, resource *kube.Resource, namespace string) (*count, error) {
	g, taken := c.Graph, &count{began: c.Graph.ticks.Add(1), byTarget: map[plan.Ref][]counted{}, byUID: map[string][]counted{}}
	err := resource.Each(ctx, namespace, object.Parser{Operator: g.operator, Kind: kind.GVK}, func(o *object.Object) {
		if !slices.Contains(o.Finalizers(), g.operator.Finalizer()) {
			return
		}
		n, unclear := g.nodeOf(kind, o)
		dependent := counted{plan.Ref{Kind: kind, Key: o.Key()}, n}
		for _, target := range n.targets {
			taken.byTarget[anywhere(target)] = append(taken.byTarget[anywhere(target)], dependent)
		}
		for _, uid := range n.admitted {
			if unclear != nil {
				taken.byUID[string(uid)] = append(taken.byUID[string(uid)], dependent)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	c.recent.Store(key, taken)
	time.AfterFunc(keepCensus, func() { c.recent.CompareAndDelete(key, taken) })
	return taken, nil
}
