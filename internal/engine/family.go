package engine

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/children"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/status"
)

func (e *Engine) newFamilies() *children.Families {
	return children.New(children.Options{
		Operator: e.Name, Kinds: e.Registry.Watched(), Cluster: e.cluster, Client: e.Client,
		Scope: e.Scope, Log: e.Log, Now: e.Now, Poke: e.poke, WakeAll: e.WakeAll,
	})
}

// poke makes a sync handler due for one object, even if it is running now.
func (e *Engine) poke(registered *registry.Kind, key types.NamespacedName, h *registry.Handler) {
	k := e.kind(registered.GVK)
	k.mu.Lock()
	defer k.mu.Unlock()
	if l := k.lives[key]; l != nil && !l.ended && k.active {
		if more := l.rare(); !slices.Contains(more.pokes, h) {
			more.pokes = append(more.pokes, h)
		}
		k.wake(l, priorityChange)
	}
}

// pokeForStatus makes the handlers that watch status due, if someone else's change touched it.
func (p *pass) pokeForStatus(before, after *object.Object) {
	for _, h := range p.kind.Handlers {
		if h.WatchStatus && !jsondoc.Equal(before.Status(), after.Status()) {
			p.life.memory.Poke(h)
		}
	}
}

func (c *call) Family() registry.Family { return c.openFamily() }

func (c *call) openFamily() *children.Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.family == nil {
		c.family = c.kind.engine.families.Open(children.Parent{
			Kind: c.kind.Kind, Handler: c.handler, Object: c.seen,
			Warn:    func(reason, message string) { c.kind.warn(c.seen, reason, c.secrets().Hide(message)) },
			Conceal: c.conceal,
			HoldFinalizer: func() error {
				if p, inPass := c.store.(*pass); inPass {
					return p.holdFinalizer(c)
				}
				return children.ErrNoFinalizer
			},
		})
	}
	return c.family
}

// settleFamily follows a sync handler's success. The handler's result is stored
// whatever it returns.
func (c *call) settleFamily(ctx context.Context) error { return c.openFamily().Settle(ctx) }

// ready is the plan's Ready condition, but an object that is ready stays so over a
// routine sync that a pass leaves due: one poked in mid-call, or whose caches are filling.
func (p *pass) ready(next plan.Plan) metav1.Condition {
	routine := func(s plan.Standing) bool {
		return s.Handler.Cause == registry.Sync && s.Phase == plan.Due && s.Record.State == ledger.Idle
	}
	if slices.ContainsFunc(next.Standings, routine) && !p.isNewToSync() {
		if stored, _ := status.Fields(p.draft.Base().Status()).Condition(names.ReadyType); stored.Status == metav1.ConditionTrue {
			next.Standings = slices.DeleteFunc(slices.Clone(next.Standings), routine)
		}
	}
	return next.Ready()
}
