package children

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/registry"
)

// The clean-up looks again for children that a foreground deletion waits for after a
// quarter of the time that it has waited, within these limits.
const (
	soonestLook = time.Second
	latestLook  = 30 * time.Second
)

// distantChild is a child that the garbage collector does not know of.
type distantChild struct {
	resource *kube.Resource
	*member
}

// CleanUp does for the distant children what the garbage collector does for the others.
func (c *Call) CleanUp(ctx context.Context) error {
	distant, policy, err := c.findDistant(ctx)
	if err != nil {
		return err
	}
	if policy == metav1.DeletePropagationForeground { // the wait may outlast this process
		c.NoteCascade(ctx)
	}
	var outcome tally
	for _, child := range distant {
		switch {
		case policy == metav1.DeletePropagationOrphan:
			outcome.add(c.onChild(ctx, child.resource, child.member, func(m *member) error { return c.release(ctx, child.resource, m) }))
		case !child.Deleting:
			outcome.add(c.discard(ctx, child.resource, child.member, policy))
		}
	}
	if policy != metav1.DeletePropagationForeground || outcome.err() != nil {
		return outcome.err()
	}
	if distant, _, err = c.findDistant(ctx); len(distant) == 0 {
		return err
	}
	first := distant[0]
	since, _ := time.Parse(time.RFC3339, c.parent.Object.Text("metadata", "deletionTimestamp"))
	return &registry.WaitError{
		Delay:   min(max(c.families.options.Now().Sub(since)/4, soonestLook), latestLook),
		Message: fmt.Sprintf("%s is being deleted", ref{first.resource.Kind.GroupKind(), first.Key()}),
	}
}

// findDistant lists the distant children, and says how the parent's deletion is to treat
// them. It reads the server, since a cache may not have the newest child yet.
func (c *Call) findDistant(ctx context.Context) (distant []distantChild, policy metav1.DeletionPropagation, err error) {
	policy = c.seenCascade().policy
	for _, kind := range ownedKinds(c.parent.Kind) {
		resource, children, err := c.listEverywhere(ctx, kind)
		if err != nil {
			return nil, "", err
		}
		for _, m := range children {
			switch {
			case c.isDistant(m.Namespace) && c.isTied(m):
				distant, policy = append(distant, distantChild{resource, m}), cmp.Or(policy, c.notedCascade(m))
			case !c.isDistant(m.Namespace) && m.marked && m.controller == "" && c.parent.Object.Deleting:
				policy = cmp.Or(policy, metav1.DeletePropagationOrphan) // the collector has been here
			}
		}
	}
	return distant, cmp.Or(policy, metav1.DeletePropagationBackground), nil
}

// listEverywhere lists the children of a kind in every namespace that may have some.
func (c *Call) listEverywhere(ctx context.Context, kind registry.Child) (resource *kube.Resource, children []*member, err error) {
	f := c.families
	resource, err = f.options.Cluster.Discover(ctx, kind.GVK)
	if _, gone := errors.AsType[*kube.NotServedError](err); gone {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	namespaces, fixed := f.options.Scope.Names()
	if !fixed || kind.AnyNamespace || !resource.Namespaced {
		namespaces = []string{""}
	}
	for _, namespace := range namespaces {
		found, err := c.listChildren(ctx, resource, namespace)
		if kube.LacksPermission(err) && namespace != "" && namespace != c.parent.Object.Namespace {
			err = c.excuseIfGone(ctx, namespace, err)
		}
		if err != nil {
			return nil, nil, err
		}
		children = append(children, found...)
	}
	return resource, children, nil
}

// excuseIfGone returns a refusal to list unless it may be that the namespace is gone,
// and our Role with it. An operator that has only Roles cannot ask, so it warns.
func (c *Call) excuseIfGone(ctx context.Context, namespace string, refusal error) error {
	resource, err := c.families.resource(ctx, schema.GroupVersionKind{Version: "v1", Kind: "Namespace"})
	if err != nil {
		return err
	}
	switch live, err := c.families.get(ctx, resource, types.NamespacedName{Name: namespace}); {
	case kube.LacksPermission(err):
		c.parent.Warn("NamespaceSkipped", fmt.Sprintf("namespace %s is taken to be gone; if it is not, delete the objects there with the label %s=%s: %v",
			namespace, c.families.marks.parent, c.parent.Object.UID, refusal))
	case err != nil:
		return err
	case live != nil && !live.Deleting:
		return refusal
	}
	return nil
}

// listChildren asks the server for the objects in one namespace, or all, that have the parent's label.
func (c *Call) listChildren(ctx context.Context, resource *kube.Resource, namespace string) (children []*member, err error) {
	text, err := resource.List(ctx, namespace, metav1.ListOptions{LabelSelector: c.families.marks.parent + "=" + string(c.parent.Object.UID)})
	if err != nil {
		return nil, err
	}
	for _, item := range gjson.Get(text, "items").Array() {
		m, err := c.families.parse(resource.Kind, item.Raw)
		if err != nil {
			return nil, err
		}
		if m.parent == c.parent.Object.UID {
			children = append(children, m)
		}
	}
	return children, nil
}
