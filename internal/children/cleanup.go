package children

import (
	"context"
	"errors"
	"fmt"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/registry"
)

// CleanUp deletes the children that the garbage collector does not know of or, if
// the parent's deletion orphans its children, releases them. It reads the server,
// since a cache may not have the newest child yet.
func (c *Call) CleanUp(ctx context.Context) error {
	type found struct {
		resource *kube.Resource
		*member
	}
	var distant []found
	orphan := c.wasOrphaned()
	for _, kind := range ownedKinds(c.parent.Kind) {
		resource, children, err := c.listEverywhere(ctx, kind)
		if err != nil {
			return err
		}
		for _, m := range children {
			switch {
			case c.isDistant(m.Namespace):
				if c.isTied(m) { // the label alone proves nothing, since labels get copied
					distant = append(distant, found{resource, m})
				}
			case m.controller == "" && c.parent.Object.Deleting: // the collector has been here, and has taken its finalizer away
				orphan = true
			}
		}
	}
	var problems []error
	for _, child := range distant {
		if orphan {
			problems = append(problems, c.onChild(ctx, child.resource, child.member, func(m *member) error { return c.release(ctx, child.resource, m) }))
		} else {
			problems = append(problems, c.discard(ctx, child.resource, child.member))
		}
	}
	return errors.Join(problems...)
}

func (c *Call) wasOrphaned() bool {
	c.families.mu.Lock()
	defer c.families.mu.Unlock()
	return orphans(c.parent.Object) || c.families.orphaning[c.parentRef()] == c.parent.Object.UID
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
