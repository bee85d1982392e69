package children

import (
	"context"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/children/readiness"
	"github.com/gopf-dev/gopf/internal/registry"
)

var podKind = schema.GroupKind{Kind: "Pod"}

func (c *Call) rolls(rules *registry.Child) bool { return rules.Rolling && !c.families.options.Unpaced }

// roll updates the outdated children of one kind in turn. A rollout has no state
// but the children's digests, so a restart loses nothing.
func (c *Call) roll(ctx context.Context, rules *registry.Child, all []*wanted) error {
	known := map[*member]progress{}
	if next, err := c.nextToRoll(all, byKey(c.visible(rules)), known); next == nil {
		return err
	}
	// The cache may not know yet that a child has stopped being ready.
	live, err := c.listBeside(ctx, all)
	if err != nil {
		return err
	}
	for races := 0; ; {
		next, err := c.nextToRoll(all, live, known)
		if next == nil {
			return err
		}
		updated, err := c.update(ctx, next, live[next.key])
		switch {
		case err == nil:
			delete(known, live[next.key])
			live[next.key] = updated
		case !apierrors.IsConflict(err) || races == maxRaces:
			return err
		default:
			races++
			if live, err = c.listBeside(ctx, all); err != nil {
				return err
			}
		}
	}
}

// listBeside reads the children in the namespaces of the wanted ones from the server.
func (c *Call) listBeside(ctx context.Context, all []*wanted) (map[types.NamespacedName]*member, error) {
	var children []*member
	listed := map[string]bool{}
	for _, w := range all {
		if listed[w.key.Namespace] {
			continue
		}
		found, err := c.listChildren(ctx, w.resource, w.key.Namespace)
		if err != nil {
			return nil, err
		}
		listed[w.key.Namespace], children = true, append(children, found...)
	}
	return byKey(children), nil
}

// progress is where one version of a child stands in a rollout.
type progress struct {
	outdated bool
	lacks    func() (string, error)
}

func (c *Call) progressOf(w *wanted, m *member) progress {
	return progress{
		outdated: m != nil && !w.kept && !m.Deleting && c.isTied(m) && c.isOutdated(w, m),
		lacks: sync.OnceValues(func() (string, error) {
			lacks, err := lacking(w.rules, m)
			if err == nil && lacks == "" && w.rules.GVK.GroupKind() == podKind && w.rules.Strategy == registry.InPlace {
				lacks = readiness.OldImage(m.JSON())
			}
			return lacks, err
		}),
	}
}

// nextToRoll returns the child whose turn it is, or why there is none; or neither, at
// the end. With known, each step reads only the child that the last one changed.
func (c *Call) nextToRoll(all []*wanted, children map[types.NamespacedName]*member, known map[*member]progress) (*wanted, error) {
	progressOf := func(w *wanted) progress {
		m := children[w.key]
		if known[m].lacks == nil {
			known[m] = c.progressOf(w, m)
		}
		return known[m]
	}
	outdated := func(w *wanted) bool { return progressOf(w).outdated }
	first := slices.IndexFunc(all, outdated)
	if first < 0 {
		return nil, nil
	}
	var broken *wanted
	for _, w := range all {
		switch lacks, err := progressOf(w).lacks(); {
		case err != nil:
			return nil, err
		case lacks == "":
		case !outdated(w):
			return nil, waitFor("the rollout waits for %s: %s", w.ref, lacks)
		case broken == nil:
			broken = w
		}
	}
	// One that is down already goes first, so that a mended spec takes no second one down.
	if broken != nil {
		return broken, nil
	}
	return all[first], nil
}

func byKey(members []*member) map[types.NamespacedName]*member {
	found := make(map[types.NamespacedName]*member, len(members))
	for _, m := range members {
		found[m.Key()] = m
	}
	return found
}
