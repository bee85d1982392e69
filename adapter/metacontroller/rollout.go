package metacontroller

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
)

// rollout is one step in moving a parent's children to its latest revision.
type rollout struct {
	*controller
	r      *request
	latest string
	stored history
	// movers are the wanted children of the kinds that roll, in the hook's order.
	movers []*mover
}

// mover is a child of a kind that rolls.
type mover struct {
	key      string
	strategy updateStrategy
	// wanted is what the hook makes of the latest revision. existing may be nil.
	wanted, existing *object
	upToDate         bool
	// revision is empty for a child that was made from no known one.
	revision string
	// rewritten is set if the child has other content than when its claim was stored.
	// The claim then holds only if that is its revision's.
	rewritten bool
}

func (m *mover) String() string { return m.wanted.GetKind() + " " + m.wanted.GetName() }

func childKey(child *object, namespace string) string {
	return child.GroupVersionKind().GroupKind().String() + "/" + namespace + "/" + child.GetName()
}

func wantedKey(parent, child *object) string {
	return childKey(child, cmp.Or(child.GetNamespace(), parent.GetNamespace()))
}

// roll turns the latest revision's wish into that of all the live revisions together.
func (c *controller) roll(ctx context.Context, r *request, q *inquiry, w *wish) error {
	latest, values := c.revisionOf(q.parent)
	o := &rollout{controller: c, r: r, latest: latest, stored: c.readHistory(r.Object)}
	if err := o.place(ctx, w.children, q.existing); err != nil {
		return err
	}
	updated := o.advance()
	conditions, at := findCondition(w.Status, "Updated")
	if at < 0 {
		w.Status["conditions"] = append(conditions, updated)
	} else {
		conditions[at] = updated
	}
	if err := o.holdBack(ctx, q, w); err != nil {
		return err
	}
	next := history{UID: r.Object.GetUID(), Revisions: o.earlier(), Children: map[string]claim{}}
	next.Revisions[latest] = values
	for _, m := range o.movers {
		if m.revision != "" {
			next.Children[m.key] = claim{m.revision, fingerprint(m.existing)}
		}
	}
	return c.saveHistory(ctx, r, next, o.stored)
}

// earlier has the known values of the revisions, but for the latest, that have children.
func (o *rollout) earlier() map[string]fields {
	live := map[string]fields{}
	for _, m := range o.movers {
		if values := o.stored.Revisions[m.revision]; values != nil && m.revision != o.latest {
			live[m.revision] = values
		}
	}
	return live
}

// place finds each child's revision. New and already matching ones join the latest.
func (o *rollout) place(ctx context.Context, wanted, existing []*object) (err error) {
	byKey := map[string]*object{}
	for _, child := range existing {
		byKey[childKey(child, child.GetNamespace())] = child
	}
	for _, want := range wanted {
		ch := o.childOf(want)
		if ch == nil || !ch.strategy.rolls() {
			continue
		}
		key := wantedKey(o.r.Object, want)
		m := &mover{key: key, strategy: ch.strategy, wanted: want, existing: cmp.Or(byKey[key], byKey[childKey(want, "")])}
		claimed := o.stored.Children[key]
		m.revision, m.rewritten = claimed.Revision, m.existing != nil && fingerprint(m.existing) != claimed.Seen
		if m.upToDate, err = o.r.UpToDate(ctx, want); err != nil {
			return err
		}
		if m.upToDate || m.existing == nil && o.stored.Revisions[m.revision] == nil {
			m.revision = o.latest
		} else if m.revision == o.latest && m.rewritten {
			m.revision = ""
		}
		o.movers = append(o.movers, m)
	}
	return nil
}

// advance moves the next child, if all those before it are well, and returns the
// Updated condition.
func (o *rollout) advance() fields {
	condition := func(status, reason, message string) fields {
		return fields{"type": "Updated", "status": status, "reason": reason, "message": message}
	}
	next := slices.IndexFunc(o.movers, func(m *mover) bool { return m.revision != o.latest })
	if next < 0 {
		return condition("True", "OnLatestRevision", "latest revision: "+o.latest)
	}
	for _, m := range o.movers {
		if lacks := m.lacks(); m.revision == o.latest && lacks != "" {
			return condition("False", "RolloutWaiting", fmt.Sprintf("child %s %s", m, lacks))
		}
	}
	o.movers[next].revision = o.latest
	return condition("False", "RolloutProgressing", fmt.Sprintf("updating %s", o.movers[next]))
}

func (m *mover) lacks() string {
	switch {
	case m.existing == nil:
		return "is missing"
	case !m.upToDate:
		return "is not updated yet"
	}
	return m.strategy.lacks(m.existing)
}

// holdBack asks the hook about each earlier revision that has children, and gives
// those that revision's content. Where there is none, they stay as they are.
func (o *rollout) holdBack(ctx context.Context, q *inquiry, w *wish) error {
	w.kept = map[*object]bool{}
	for _, m := range o.movers {
		w.kept[m.wanted] = m.revision != o.latest
	}
	revisions := o.earlier()
	for _, name := range slices.Sorted(maps.Keys(revisions)) {
		earlier, err := q.askAbout(ctx, revisions[name])
		if err != nil {
			return fmt.Errorf("for the parent's earlier revision %s: %w", name, err)
		}
		if err := o.takeContents(ctx, name, earlier, w); err != nil {
			return err
		}
		w.Finalized = w.Finalized && earlier.Finalized
		if after := earlier.ResyncAfterSeconds; after > 0 && (w.ResyncAfterSeconds <= 0 || after < w.ResyncAfterSeconds) {
			w.ResyncAfterSeconds = after
		}
	}
	return nil
}

// takeContents puts into w the children of one revision as that revision has them.
func (o *rollout) takeContents(ctx context.Context, revision string, earlier, w *wish) error {
	contents := map[string]*object{}
	for _, child := range earlier.children {
		contents[wantedKey(o.r.Object, child)] = child
	}
	for _, m := range o.movers {
		content := contents[m.key]
		if m.revision != revision || content == nil {
			continue
		}
		if m.rewritten {
			if holds, err := o.r.UpToDate(ctx, content); err != nil {
				return err
			} else if !holds {
				m.revision = ""
				continue
			}
		}
		m.wanted.Object, w.kept[m.wanted] = content.Object, false
	}
	return nil
}
