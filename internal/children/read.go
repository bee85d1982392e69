package children

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/registry"
)

// Children is handler.Children.
func (c *Call) Children(ctx context.Context, kind schema.GroupVersionKind) ([]string, error) {
	rules, err := c.rulesFor(kind)
	if err == nil {
		err = c.claimMatching(ctx, rules)
	}
	if err != nil {
		return nil, err
	}
	c.looked.Store(true)
	return c.show(kind, c.visible(rules)...), nil
}

func (c *Call) rulesFor(kind schema.GroupVersionKind) (*registry.Child, error) {
	switch rules := c.parent.Handler.Child(kind.GroupKind()); {
	case c.follower == nil:
		return nil, c.errNotSync("Children")
	case rules == nil || rules.GVK != kind:
		return nil, fmt.Errorf("the handler does not own %s in %s: add %s", kind.Kind, kind.GroupVersion(), ownsCall(kind, ""))
	default:
		return rules, nil
	}
}

func (c *Call) errNotSync(what string) error {
	return fmt.Errorf("%s is for sync handlers, not %s handlers: use OnSync, or Apply and Client", what, c.parent.Handler.Cause)
}

// visible is the parent's children of one kind, less those that other handlers declared.
func (c *Call) visible(rules *registry.Child) []*member { return c.visibleBesides(rules, nil) }

func (c *Call) visibleBesides(rules *registry.Child, skipped map[ref]bool) []*member {
	return slices.DeleteFunc(c.families.children[rules].childrenOf(c.parent.Object.UID, skipped), func(m *member) bool {
		return m.controller == "" || m.rival != "" || rules.Inherit != nil && !c.isTied(m) || c.declarer(m) != "" && !c.isDeclarer(m)
	})
}

func (c *Call) isDeclarer(m *member) bool { return answersTo(c.parent.Handler, c.declarer(m)) }

// Get is handler.Reader.Get.
func (c *Call) Get(kind schema.GroupVersionKind, key types.NamespacedName) (string, error) {
	s, resource, err := c.relatedStore(kind, &key.Namespace)
	switch {
	case err != nil:
		return "", err
	case key.Name == "" || resource.Namespaced && key.Namespace == "":
		return "", fmt.Errorf("cannot get %s %q in namespace %q: give both", kind.Kind, key.Name, key.Namespace)
	}
	if m := s.get(c.follower, key); m != nil {
		return c.show(kind, m)[0], nil
	}
	return "", apierrors.NewNotFound(schema.GroupResource{Group: kind.Group, Resource: resource.Plural}, key.Name)
}

// List is handler.Reader.List.
func (c *Call) List(kind schema.GroupVersionKind, namespace string, selector labels.Selector) ([]string, error) {
	s, _, err := c.relatedStore(kind, &namespace)
	if err != nil {
		return nil, err
	}
	return c.show(kind, s.list(c.follower, namespace, selector)...), nil
}

// relatedStore finds the cache that covers a namespace, which it clears for a cluster-scoped kind.
func (c *Call) relatedStore(kind schema.GroupVersionKind, namespace *string) (*store, *kube.Resource, error) {
	if c.follower == nil {
		return nil, nil, c.errNotSync("Related")
	}
	s, err := c.watched(kind)
	if err == nil {
		err = s.checkServed()
	}
	if err != nil {
		return nil, nil, err
	}
	resource := s.watcher.Resource()
	if resource == nil {
		return nil, nil, &kube.NotServedError{Kind: kind}
	}
	if !resource.Namespaced {
		*namespace = ""
	}
	// Saying that nothing is there could have children pruned.
	if !s.scope.Contains(*namespace) {
		if c.parent.Kind.Adapted {
			return nil, nil, fmt.Errorf("the operator does not serve namespace %q: to read %s there, add it with --namespace", *namespace, kind.Kind)
		}
		return nil, nil, fmt.Errorf("the operator does not serve namespace %q: to read %s there, add handler.Watches(%q, %[2]q, handler.FromAnyNamespace())",
			*namespace, kind.Kind, kind.GroupVersion())
	}
	return s, resource, s.checkListed(*namespace)
}

func (c *Call) watched(kind schema.GroupVersionKind) (*store, error) {
	h := c.parent.Handler
	if related := h.Watched(kind); related != nil {
		return c.families.related[related], nil
	}
	if h.WatchesOnDemand {
		return c.families.demand(kind)
	}
	return nil, fmt.Errorf("the handler does not watch %s in %s: add handler.Watches(%[2]q, %[1]q)", kind.Kind, kind.GroupVersion())
}
