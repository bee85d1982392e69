package engine

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/family"
	"github.com/gopf-dev/gopf/internal/jsondoc"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
)

func (e *Engine) newFamilies() *family.Families {
	return family.New(family.Options{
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

func (c *call) openFamily() *family.Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.family == nil {
		c.family = c.kind.engine.families.Open(family.Parent{
			Kind: c.kind.Kind, Handler: c.handler, Object: c.seen,
			Warn: func(reason, message string) { c.kind.warn(c.seen, reason, c.secrets().Hide(message)) },
			HoldFinalizer: func() error {
				if p, inPass := c.store.(*pass); inPass {
					return p.holdFinalizer(c)
				}
				return family.ErrNoFinalizer
			},
		})
	}
	return c.family
}

// settleFamily follows a sync handler's success. The handler's result is stored
// whatever it returns.
func (c *call) settleFamily(ctx context.Context) error { return c.openFamily().Settle(ctx) }
