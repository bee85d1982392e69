// Package requires knows which objects require which, and wakes each side when the other changes.
package requires

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/status"
)

// node is what matters of one object that requires others, or that others may require.
type node struct {
	uid             types.UID
	ready, deleting bool
	// going is set if it is being deleted, or cleaned up for no longer matching.
	going bool
	// finalized is set if it has our finalizer.
	finalized bool
	// targets have the node's own namespace, whatever their kind's scope.
	targets []plan.Ref
	// owners are its owners, and the rest is from its ledger.
	owners, admitted, excluded []types.UID
}

// Graph is safe for concurrent use.
type Graph struct {
	operator names.Operator
	// wake must not block.
	wake func(plan.Ref)

	// mu guards the rest. No other lock is taken under it.
	mu    sync.Mutex
	nodes map[plan.Ref]*node
	// dependents is by a target's kind and name, since its scope may not be known yet.
	dependents map[plan.Ref]map[plan.Ref]bool
	// deletedAt is the tick at which each target was first seen being deleted.
	deletedAt map[plan.Ref]uint64
	// ticks orders deletions and listings. A clock could give both the same time.
	ticks atomic.Uint64
}

// New makes a Graph.
func New(operator names.Operator, wake func(plan.Ref)) *Graph {
	return &Graph{operator: operator, wake: wake, nodes: map[plan.Ref]*node{}, dependents: map[plan.Ref]map[plan.Ref]bool{}, deletedAt: map[plan.Ref]uint64{}}
}

func anywhere(ref plan.Ref) plan.Ref {
	ref.Key.Namespace = ""
	return ref
}

// isReady goes by the generation too, so that an edit makes a target unready at once.
func isReady(kind *registry.Kind, o *object.Object) bool {
	if kube.IsBuiltIn(kind.GVK.Group) {
		return true
	}
	ready, _ := status.Fields(o.Status()).Condition(names.ReadyType)
	observed, _ := strconv.ParseInt(o.Field(fieldpath.Path{"status", "observedGeneration"}), 10, 64)
	observed = cmp.Or(ready.ObservedGeneration, observed)
	return ready.Status == metav1.ConditionTrue && (observed == 0 || observed >= o.Generation)
}

// IsGoing reports whether a target admits no new dependents.
func (g *Graph) IsGoing(kind *registry.Kind, o *object.Object) bool {
	var stored *ledger.Ledger
	if kind.Required && kind.Unmatched == registry.CleanUpAndRelease {
		stored = ledger.Find(o.Ledgers(g.operator), o.UID).Ledger
	}
	return plan.IsGoing(kind, o, stored)
}

// nodeOf runs the user's functions. If they fail, the error says that targets are unknown.
func (g *Graph) nodeOf(kind *registry.Kind, o *object.Object) (*node, error) {
	n := &node{
		uid: types.UID(strings.Clone(string(o.UID))), ready: kind.Required && isReady(kind, o), deleting: o.Deleting, going: g.IsGoing(kind, o),
		finalized: slices.Contains(o.Finalizers(), g.operator.Finalizer()),
	}
	targets, err := plan.TargetsOf(kind, o)
	for _, target := range targets {
		if target.Key.Name != "" && !slices.Contains(n.targets, target) {
			n.targets = append(n.targets, target)
		}
	}
	if len(n.targets) > 0 || err != nil {
		if stored := ledger.Find(o.Ledgers(g.operator), o.UID).Ledger; stored != nil {
			n.admitted, n.excluded = stored.Admitted, stored.Excluded
		}
		for _, uid := range gjson.Get(o.Field(fieldpath.Path{"metadata", "ownerReferences"}), "#.uid").Array() {
			n.owners = append(n.owners, types.UID(strings.Clone(uid.Str)))
		}
	}
	return n, err
}

// See takes in an object's newest state, which is its last if it is gone.
func (g *Graph) See(kind *registry.Kind, o *object.Object, gone bool) {
	ref := plan.Ref{Kind: kind, Key: types.NamespacedName{Namespace: strings.Clone(o.Namespace), Name: strings.Clone(o.Name)}}
	var now *node
	var unclear error
	if !gone {
		now, unclear = g.nodeOf(kind, o)
	}
	g.mu.Lock()
	was := g.nodes[ref]
	if unclear != nil && was != nil && was.uid == now.uid { // it still needs what it did
		now.targets = was.targets
	}
	woken := g.replace(ref, cmp.Or(was, &node{}), now)
	g.mu.Unlock()
	for ref := range woken {
		g.wake(ref)
	}
}

// replace returns whom the change concerns.
func (g *Graph) replace(ref plan.Ref, was, now *node) (woken map[plan.Ref]bool) {
	if g.nodes[ref] = now; now == nil {
		delete(g.nodes, ref)
		now = &node{}
	}
	if !now.going || now.uid != was.uid {
		delete(g.deletedAt, ref)
	}
	if _, noted := g.deletedAt[ref]; now.going && !noted && ref.Kind.Required {
		g.deletedAt[ref] = g.ticks.Add(1)
	}
	woken = map[plan.Ref]bool{}
	moved := !slices.Equal(was.targets, now.targets)
	if moved {
		for _, target := range was.targets {
			if delete(g.dependents[anywhere(target)], ref); len(g.dependents[anywhere(target)]) == 0 {
				delete(g.dependents, anywhere(target))
			}
		}
		for _, target := range now.targets {
			if g.dependents[anywhere(target)] == nil {
				g.dependents[anywhere(target)] = map[plan.Ref]bool{}
			}
			g.dependents[anywhere(target)][ref] = true
		}
		// Its target may have changed since its worker looked, and a cycle may have formed or opened.
		g.addDependents(woken, ref)
	}
	if was.uid != now.uid || was.ready != now.ready || was.going != now.going {
		for _, dependent := range g.dependentsOf(ref) {
			woken[dependent] = true
		}
	}
	if moved || was.finalized != now.finalized || !slices.Equal(was.owners, now.owners) || !slices.Equal(was.excluded, now.excluded) {
		for _, target := range slices.Concat(was.targets, now.targets) {
			if target, n := g.find(target); n != nil && n.going {
				woken[target] = true
			}
		}
	}
	return woken
}

func (g *Graph) addDependents(to map[plan.Ref]bool, ref plan.Ref) {
	if !to[ref] {
		to[ref] = true
		for _, dependent := range g.dependentsOf(ref) {
			g.addDependents(to, dependent)
		}
	}
}

// find looks in the reference's namespace, and then among cluster-scoped objects.
func (g *Graph) find(ref plan.Ref) (plan.Ref, *node) {
	if n := g.nodes[anywhere(ref)]; n != nil {
		return anywhere(ref), n
	}
	return ref, g.nodes[ref]
}

func (g *Graph) dependentsOf(target plan.Ref) []plan.Ref {
	return slices.DeleteFunc(slices.Collect(maps.Keys(g.dependents[anywhere(target)])), func(dependent plan.Ref) bool {
		return target.Key.Namespace != "" && dependent.Key.Namespace != target.Key.Namespace
	})
}

// path leads from one object to another through requirements, or is nil.
func (g *Graph) path(from, to plan.Ref, visited map[plan.Ref]bool) []plan.Ref {
	from, n := g.find(from)
	if from == to {
		return []plan.Ref{to}
	}
	if n == nil || visited[from] {
		return nil
	}
	visited[from] = true
	for _, target := range n.targets {
		if rest := g.path(target, to, visited); rest != nil {
			return append([]plan.Ref{from}, rest...)
		}
	}
	return nil
}

// Target says where a dependent's target stands.
func (g *Graph) Target(dependent, target plan.Ref) plan.Target {
	g.mu.Lock()
	defer g.mu.Unlock()
	target, n := g.find(target)
	if n == nil {
		return plan.Target{Ref: target}
	}
	found := plan.Target{Ref: target, UID: n.uid, Ready: n.ready, Deleting: n.going, HasFinalizer: n.finalized}
	if !n.ready {
		found.Cycle = g.path(target, dependent, map[plan.Ref]bool{})
	}
	return found
}

// Dependents lists, in order, those that keep a target from being cleaned up.
func (g *Graph) Dependents(target plan.Ref) (found []plan.Dependent) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, ref := range g.dependentsOf(target) {
		found = g.appendDependent(found, target, ref, g.nodes[ref])
	}
	return sorted(found)
}

// appendDependent leaves out one that the target itself requires, or neither could ever go.
func (g *Graph) appendDependent(found []plan.Dependent, target, ref plan.Ref, n *node) []plan.Dependent {
	uid := cmp.Or(g.nodes[target], &node{}).uid
	if !n.finalized || slices.Contains(n.excluded, uid) || g.path(target, ref, map[plan.Ref]bool{}) != nil {
		return found
	}
	owned := slices.Contains(n.owners, uid)
	return append(found, plan.Dependent{Ref: ref, UID: n.uid, Deletable: owned && !n.deleting})
}

func sorted(dependents []plan.Dependent) []plan.Dependent {
	slices.SortFunc(dependents, func(a, b plan.Dependent) int {
		return cmp.Or(strings.Compare(a.Kind.GVK.Kind, b.Kind.GVK.Kind), strings.Compare(a.Key.Namespace, b.Key.Namespace), strings.Compare(a.Key.Name, b.Key.Name))
	})
	return dependents
}
