package metacontroller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
)

const rulesLife = 20 * time.Minute

type customizeQuestion struct {
	Controller json.RawMessage `json:"controller"`
	Parent     *object         `json:"parent"`
}

type customizeReply struct {
	RelatedResources []relatedRule `json:"relatedResources"`
}

type relatedRule struct {
	rule
	LabelSelector     *metav1.LabelSelector `json:"labelSelector"`
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector"`
	Namespace         string                `json:"namespace"`
	Names             []string              `json:"names"`
}

// customized is a customize hook's answer, and what it is good for.
type customized struct {
	rules      []relatedRule
	generation int64
	expires    time.Time
}

// related collects, for the hook h, what the customize hook asks for.
func (c *controller) related(ctx context.Context, r *request, h *hook) (objectMap, error) {
	related := objectMap{}
	if c.customize == nil {
		return related, nil
	}
	known, generation := &c.memory(r).customized, r.Object.GetGeneration()
	// A kind without generations gives no sign of an edit.
	if generation == 0 || known.generation != generation || time.Now().After(known.expires) {
		reply, err := call[customizeReply](ctx, c.customize, r, handler.Memo[tagged](r), customizeQuestion{c.text, shownToHooks(r.Object)})
		if err != nil {
			return nil, err
		}
		*known = customized{reply.RelatedResources, generation, time.Now().Add(rulesLife)}
	}
	for _, wanted := range known.rules {
		if err := c.collect(r, h, wanted, related); err != nil {
			*known = customized{} // so that a mended hook is heard
			return nil, fmt.Errorf("the customize hook's rule for %q: %w", wanted.Resource, err)
		}
	}
	return related, nil
}

func (c *controller) collect(r *request, h *hook, wanted relatedRule, into objectMap) error {
	resource, err := wanted.parse()
	if err != nil {
		return err
	}
	kind, namespaced, err := discover(r.Client.RESTMapper(), resource)
	if err != nil {
		return err
	}
	if len(wanted.Names) > 0 && (wanted.LabelSelector != nil || wanted.NamespaceSelector != nil) {
		return errors.New("it has both names and a selector: keep one")
	}
	namespaces, err := c.namespacesOf(r, wanted)
	if err != nil {
		return err
	}
	into.add(h, r.Object, kind, nil)
	reader := handler.Related[object](r, wanted.APIVersion, kind.Kind)
	for _, namespace := range namespaces {
		found, err := wanted.find(reader, namespace, namespace != "" || !namespaced)
		if err != nil {
			return err
		}
		into.add(h, r.Object, kind, found)
	}
	return nil
}

// namespacesOf says where a rule looks. The empty namespace is all of them.
func (c *controller) namespacesOf(r *request, wanted relatedRule) (names []string, err error) {
	own := r.Object.GetNamespace()
	switch confined := own != "" && !c.customize.v2; {
	case confined && (wanted.NamespaceSelector != nil || wanted.Namespace != "" && wanted.Namespace != own):
		return nil, errors.New("it looks outside the parent's namespace: set the hook's version to v2")
	case confined:
		return []string{own}, nil
	case wanted.NamespaceSelector == nil:
		return []string{wanted.Namespace}, nil
	case wanted.Namespace != "":
		return nil, errors.New("it has both namespace and namespaceSelector: keep one")
	}
	selector, err := metav1.LabelSelectorAsSelector(wanted.NamespaceSelector)
	if err != nil {
		return nil, err
	}
	namespaces, err := handler.Related[metav1.PartialObjectMetadata](r, "v1", "Namespace").List("", selector)
	for _, namespace := range namespaces {
		names = append(names, namespace.Name)
	}
	return names, err
}

// find reads by name where it can, so that other objects' changes call no hook.
func (wanted relatedRule) find(reader handler.Reader[object], namespace string, canGet bool) (found []*object, err error) {
	if len(wanted.Names) > 0 && canGet {
		for _, name := range wanted.Names {
			if o, err := reader.Get(namespace, name); err == nil {
				found = append(found, o)
			} else if client.IgnoreNotFound(err) != nil {
				return nil, err
			}
		}
		return found, nil
	}
	selector := labels.Everything()
	if wanted.LabelSelector != nil {
		if selector, err = metav1.LabelSelectorAsSelector(wanted.LabelSelector); err != nil {
			return nil, err
		}
	}
	found, err = reader.List(namespace, selector)
	return slices.DeleteFunc(found, func(o *object) bool { return len(wanted.Names) > 0 && !slices.Contains(wanted.Names, o.GetName()) }), err
}
