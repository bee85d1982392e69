package metacontroller

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/adapt"
)

const (
	generatedLabel        = "controller-uid"
	decoratorAnnotation   = group + "/decorator-controller"
	lastAppliedAnnotation = group + "/last-applied-configuration"
	// formerManager is Metacontroller's field manager, with either apply strategy.
	formerManager = "metacontroller"
)

// child is one kind of children or attachments.
type child struct {
	rule
	strategy updateStrategy
	kind     schema.GroupVersionKind
	// path leads to the rule in the manifest.
	path []any
}

// childOptions finds the children's kinds, and says how each is owned.
func (c *controller) childOptions(kinds *kinds) (options []handler.Option, err error) {
	for i := range c.children {
		option, err := c.childOption(kinds, i)
		if err != nil {
			return nil, adapt.At(err, c.children[i].path...)
		}
		options = append(options, option)
	}
	return options, nil
}

func (c *controller) childOption(kinds *kinds, i int) (option handler.Option, err error) {
	ch := &c.children[i]
	if ch.kind, err = kinds.find(ch.rule); err != nil {
		return option, adapt.At(err, "resource")
	}
	if slices.ContainsFunc(c.children[:i], func(other child) bool { return other.kind.GroupKind() == ch.kind.GroupKind() }) {
		return option, fmt.Errorf("%s is there twice: keep one", ch.Resource)
	}
	how, err := ch.strategy.options()
	how = append(how, handler.Inherit(c.made, formerManager))
	if !c.isDecorator() {
		how = append(how, handler.AdoptMatching(c.childSelector))
	}
	return handler.Owns(ch.APIVersion, ch.kind.Kind, how...), adapt.At(err, "updateStrategy")
}

// made tells this controller's among the objects that a parent controls.
func (c *controller) made(child *metav1.PartialObjectMetadata) bool {
	decorator := child.Annotations[decoratorAnnotation]
	if c.isDecorator() {
		return decorator == c.name
	}
	return decorator == ""
}

func (c *controller) childSelector(parent *object) (labels.Selector, error) {
	if c.generateSelector {
		return labels.SelectorFromSet(labels.Set{generatedLabel: string(parent.GetUID())}), nil
	}
	given, _, _ := unstructured.NestedFieldNoCopy(parent.Object, "spec", "selector")
	selector, err := adapt.Decode[metav1.LabelSelector](given)
	if err != nil {
		return nil, adapt.At(err, "spec", "selector")
	}
	if len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		return nil, errors.New("spec.selector is empty: give it matchLabels, or set generateSelector on the controller")
	}
	return metav1.LabelSelectorAsSelector(&selector)
}

// objectMap is objects as a request has them: by kind, and then by name.
type objectMap map[string]map[string]*object

// add files objects as a hook of that version sees them.
func (m objectMap) add(h *hook, parent *object, kind schema.GroupVersionKind, objects []*object) {
	if m[keyOf(kind)] == nil {
		m[keyOf(kind)] = map[string]*object{}
	}
	byName := m[keyOf(kind)]
	for _, o := range objects {
		o.SetGroupVersionKind(kind)
		switch relative := !h.v2 && parent.GetNamespace() != ""; {
		case relative && o.GetNamespace() != parent.GetNamespace():
		case relative || o.GetNamespace() == "":
			byName[o.GetName()] = o
		default:
			byName[o.GetNamespace()+"/"+o.GetName()] = o
		}
	}
}

// observe returns the parent's children as the hook h sees them, and all of them.
func (c *controller) observe(ctx context.Context, r *request, h *hook) (shown objectMap, all []*object, err error) {
	shown = objectMap{}
	for _, ch := range c.children {
		found, err := handler.Children[object](ctx, r, ch.APIVersion, ch.kind.Kind)
		if err != nil {
			return nil, nil, err
		}
		shown.add(h, r.Object, ch.kind, found)
		all = append(all, found...)
	}
	return shown, all, nil
}

// childOf finds the rule for an object's kind, or returns nil.
func (c *controller) childOf(o *object) *child {
	if at := slices.IndexFunc(c.children, func(ch child) bool { return ch.kind.GroupKind() == o.GroupVersionKind().GroupKind() }); at >= 0 {
		return &c.children[at]
	}
	return nil
}

// desire checks a hook's children, and gives them the controller's marks.
func (c *controller) desire(parent *object, listed []fields) ([]*object, error) {
	desired := make([]*object, len(listed))
	for i, item := range listed {
		o := &object{Object: item}
		if o.GetAPIVersion() == "" || o.GetKind() == "" || o.GetName() == "" {
			return nil, fmt.Errorf("child %d lacks apiVersion, kind or metadata.name", i+1)
		}
		// Metacontroller would delete and make it in turn, for ever.
		if ch := c.childOf(o); ch != nil && ch.kind != o.GroupVersionKind() {
			return nil, fmt.Errorf("%s %s is in %s, but the controller lists %s in %s: use one version", o.GetKind(), o.GetName(), o.GetAPIVersion(), ch.Resource, ch.APIVersion)
		}
		if err := c.mark(parent, o); err != nil {
			return nil, fmt.Errorf("%s %s: %w", o.GetKind(), o.GetName(), err)
		}
		desired[i] = o
	}
	return desired, nil
}

func (c *controller) mark(parent, child *object) error {
	// The getters would take a map with one bad value for no map at all.
	for _, section := range []string{"labels", "annotations"} {
		if _, _, err := unstructured.NestedNullCoercingStringMap(child.Object, "metadata", section); err != nil {
			return fmt.Errorf("metadata.%s must map names to strings", section)
		}
	}
	unstructured.RemoveNestedField(child.Object, "metadata", "annotations", lastAppliedAnnotation)
	if c.isDecorator() {
		child.SetAnnotations(labels.Merge(child.GetAnnotations(), labels.Set{decoratorAnnotation: c.name}))
	} else if c.generateSelector {
		child.SetLabels(labels.Merge(labels.Set{generatedLabel: string(parent.GetUID())}, child.GetLabels()))
	}
	return nil
}
