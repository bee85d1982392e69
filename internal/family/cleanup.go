package family

import (
	"context"
	"errors"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
		resource, children, err := c.listChildren(ctx, kind)
		if err != nil {
			return err
		}
		for _, m := range children {
			if c.isDistant(m.Namespace) {
				distant = append(distant, found{resource, m})
			} else if m.controller == "" && c.parent.Object.Deleting { // the collector has been here, and has taken its finalizer away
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

func (c *Call) listChildren(ctx context.Context, kind registry.Child) (resource *kube.Resource, children []*member, err error) {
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
		text, err := resource.List(ctx, namespace, metav1.ListOptions{LabelSelector: f.marks.parent + "=" + string(c.parent.Object.UID)})
		if err != nil {
			return nil, nil, err
		}
		for _, item := range gjson.Get(text, "items").Array() {
			m, err := f.parse(kind.GVK, item.Raw)
			if err != nil {
				return nil, nil, err
			}
			if m.parent == c.parent.Object.UID {
				children = append(children, m)
			}
		}
	}
	return resource, children, nil
}
