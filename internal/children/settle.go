package children

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/children/manifest"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/registry"
)

// untilPoked is the delay of a wait that a child's change will end.
const untilPoked = time.Hour

// declaration is one child that a handler has declared.
type declaration struct {
	*manifest.Manifest
	// kept is set if an existing child is not to be updated.
	kept bool
}

// Declare is handler.Request.Declare.
func (c *Call) Declare(children []client.Object) error { return c.declare("Declare", children, false) }

// Keep is handler.Request.Keep.
func (c *Call) Keep(children []client.Object) error { return c.declare("Keep", children, true) }

func (c *Call) declare(method string, children []client.Object, keep bool) error {
	if c.follower == nil {
		return c.errNotSync(method)
	}
	var declared []declaration
	var unreadable []error
	byKind := map[schema.GroupVersionKind][]jsondoc.Doc{}
	for _, child := range children {
		if m, err := manifest.Read(child, c.families.options.Client.Scheme()); err != nil {
			unreadable = append(unreadable, err)
		} else {
			declared, byKind[m.GroupVersionKind()] = append(declared, declaration{m, keep}), append(byKind[m.GroupVersionKind()], m.Object)
		}
	}
	for kind, docs := range byKind {
		c.conceal(kind, docs...)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.declared == nil {
		c.declared = []declaration{}
	}
	c.declared, c.unreadable = append(c.declared, declared...), append(c.unreadable, unreadable...)
	return nil
}

// tally collects what came of many children, so that one does not hold up the rest.
type tally struct {
	failures []error
	wait     *registry.WaitError
}

func (t *tally) add(err error) {
	wait, waits := errors.AsType[*registry.WaitError](err)
	switch {
	case waits && (t.wait == nil || wait.Delay < t.wait.Delay):
		t.wait = wait
	case !waits && err != nil:
		t.failures = append(t.failures, err)
	}
}

func (t *tally) err() error {
	if len(t.failures) == 0 && t.wait != nil {
		return t.wait
	}
	return errors.Join(t.failures...)
}

func waitFor(format string, args ...any) error {
	return &registry.WaitError{Delay: untilPoked, Message: fmt.Sprintf(format, args...)}
}

// Settle makes the cluster match what a successful sync handler declared.
func (c *Call) Settle(ctx context.Context) error {
	c.mu.Lock()
	declared, unreadable := c.declared, errors.Join(c.unreadable...)
	c.mu.Unlock()
	if unreadable != nil {
		return unreadable
	}
	var outcome tally
	var unowned []declaration
	plain := c.parent.Handler.PlainChildren
	if plain {
		declared, unowned = c.splitByOwned(declared)
	}
	all, err := c.wantAll(ctx, declared, &outcome)
	if err != nil {
		return err
	}
	prunable := declared != nil && len(all) == len(declared)
	if prunable && plain { // a new child may need an old one's port or quota
		c.prune(ctx, all, &outcome)
	}
	for _, w := range all {
		outcome.add(c.converge(ctx, w))
	}
	for _, m := range unowned {
		outcome.add(c.createUnowned(ctx, m.Manifest))
	}
	for _, rules := range c.parent.Handler.Children {
		if c.rolls(rules) && len(outcome.failures) == 0 {
			outcome.add(c.roll(ctx, rules, slices.DeleteFunc(slices.Clone(all), func(w *wanted) bool { return w.rules != rules })))
		}
	}
	if prunable && !plain && len(outcome.failures) == 0 {
		c.prune(ctx, all, &outcome)
	}
	for _, rules := range c.parent.Handler.Children {
		if rules.AwaitReady && !c.families.options.Unpaced {
			outcome.add(c.awaitReady(rules))
		}
	}
	// The result describes children that have since changed, and echoes do not poke.
	if len(outcome.failures) == 0 && c.wrote.Load() && c.looked.Load() {
		c.families.mu.Lock()
		defer c.families.mu.Unlock()
		c.follower.poke()
	}
	return outcome.err()
}

// wantAll checks the whole declaration, so that a bad one changes nothing. A child of a
// kind that the cluster lacks is left out, and waited for.
func (c *Call) wantAll(ctx context.Context, declared []declaration, outcome *tally) (all []*wanted, err error) {
	selectors := map[*registry.Child]labels.Selector{}
	for _, rules := range c.parent.Handler.Children {
		if selectors[rules], err = c.adoptionSelector(rules); err != nil {
			return nil, err
		}
	}
	seen := map[ref]bool{}
	for _, m := range declared {
		if _, err := c.rulesFor(m.GroupVersionKind()); err != nil {
			return nil, err
		}
		w, err := c.want(ctx, m.Manifest)
		_, waits := errors.AsType[*registry.WaitError](err)
		switch {
		case waits:
			outcome.add(err)
			continue
		case err != nil:
			return nil, err
		case seen[w.ref]:
			return nil, fmt.Errorf("%s is declared twice: declare it once", w.ref)
		case !c.families.children[w.rules].scope.Contains(w.key.Namespace):
			return nil, c.errOutOfScope(w.resource.Kind, w.key)
		case selectors[w.rules] != nil && !selectors[w.rules].Matches(labels.Set(m.GetLabels())):
			return nil, fmt.Errorf("%s does not match the selector %q, so it would be released at once: give it those labels", w.ref, selectors[w.rules])
		}
		w.mark("annotations", c.families.marks.declaredBy, c.parent.Handler.ID)
		w.kept = m.kept
		seen[w.ref], all = true, append(all, w)
	}
	for _, rules := range c.parent.Handler.Children {
		if err := c.claimMatching(ctx, rules); err != nil {
			return nil, err
		}
	}
	// Also for settled children, in case someone has removed the finalizer.
	if at := slices.IndexFunc(all, func(w *wanted) bool { return w.distant }); at >= 0 {
		err = c.prepareDistant(all[at].resource, all[at].key)
	}
	return all, err
}

// prune deletes the handler's children that it no longer declares.
func (c *Call) prune(ctx context.Context, all []*wanted, outcome *tally) {
	keep := make(map[ref]bool, len(all))
	for _, w := range all {
		keep[w.ref] = true
	}
	for _, rules := range c.parent.Handler.Children {
		for _, m := range c.visibleBesides(rules, keep) {
			if !c.isDeclarer(m) || !m.marked || m.Deleting {
				continue
			}
			resource, err := c.families.resource(ctx, rules.GVK)
			if err == nil {
				err = c.discard(ctx, resource, m, metav1.DeletePropagationBackground)
			}
			outcome.add(err)
		}
	}
}
