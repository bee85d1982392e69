package children

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/children/manifest"
	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
)

// wanted is a child as it should be, with the operator's marks.
type wanted struct {
	ref
	manifest *unstructured.Unstructured
	resource *kube.Resource
	// rules is what the handler's Owns says of the kind, or the defaults.
	rules *registry.Child
	// zeros are left out of the manifest and so of its digest, which then depends on no schema.
	zeros  manifest.Zeros
	digest string
	// equivalents are the digests of manifests that differ in nothing that is ours to keep.
	equivalents []string
	// copied are the paths of the parent's bookkeeping that the manifest had, and
	// withCopied its digest with them, as older builds applied it.
	copied     []fieldpath.Path
	withCopied string
	// distant is set if no owner reference can tie the child to its parent.
	distant bool
	// kept is set if an existing child is to be left as it is.
	kept bool
}

// want places a manifest, which it takes over, and ties it to the parent.
func (c *Call) want(ctx context.Context, m *manifest.Manifest) (*wanted, error) {
	parent, marks, kind := c.parent.Object, c.families.marks, m.GroupVersionKind()
	rules := cmp.Or(c.parent.Handler.Child(kind.GroupKind()), &registry.Child{GVK: kind})
	if s := c.families.children[rules]; s != nil && s.kind == kind {
		if err := s.checkServed(); err != nil {
			return nil, err
		}
	}
	resource, err := c.families.resource(ctx, kind)
	if err != nil {
		return nil, err
	}
	switch {
	case !resource.Namespaced:
		m.SetNamespace("")
	case m.GetNamespace() == "" && parent.Namespace == "":
		return nil, fmt.Errorf("%s %s has no namespace, and its parent has none to give it: set metadata.namespace", kind.Kind, m.GetName())
	case m.GetNamespace() == "":
		m.SetNamespace(parent.Namespace)
	}
	w := &wanted{
		ref: ref{kind.GroupKind(), client.ObjectKeyFromObject(m)}, manifest: m.Unstructured, zeros: m.Zeros, resource: resource,
		rules: rules, distant: c.isDistant(m.GetNamespace()),
	}
	if w.ref == c.parentRef() {
		return nil, fmt.Errorf("%s cannot be its own child: change it with Edit", w.ref)
	}
	if resource.HasStatus {
		delete(m.Object, "status")
		w.zeros = w.zeros.Outside("status")
	}
	if kube.IsBuiltIn(kind.Group) {
		w.zeros = manifest.NeededByBuiltIns(w.zeros)
	}
	for _, path := range rules.OnlyAtCreation {
		if list := manifest.ListOn(m.Object, path); list != nil {
			return nil, fmt.Errorf("%s: OnlyAtCreation cannot lead into a list, as %s does: name the whole list, %s", w.ref, path, list)
		}
	}
	c.dropCopiedMarks(w.manifest)
	w.mark("labels", marks.parent, string(parent.UID))
	if err := c.dropCopiedOwner(w); err != nil {
		return nil, err
	}
	if w.distant {
		w.mark("annotations", marks.distant, c.parentRef().String())
	}
	// The owner reference is left out: another API version of the parent is no other child.
	c.dropCopiedKeysAndDigest(w)
	w.mark("annotations", marks.applied, w.digest)
	if !w.distant {
		m.SetOwnerReferences(append(m.GetOwnerReferences(), c.ownerReference()))
	}
	return w, nil
}

// isDistant reports whether an object in a namespace cannot have the parent as its owner.
func (c *Call) isDistant(namespace string) bool {
	return c.parent.Object.Namespace != "" && namespace != c.parent.Object.Namespace
}

func (w *wanted) mark(section, key, value string) {
	fieldpath.Path{"metadata", section, key}.Set(w.manifest.Object, value)
}

// dropCopiedOwner removes references to the parent, and refuses any other controller.
func (c *Call) dropCopiedOwner(w *wanted) error {
	owners := slices.DeleteFunc(w.manifest.GetOwnerReferences(), func(o metav1.OwnerReference) bool { return o.UID == c.parent.Object.UID })
	if at := slices.IndexFunc(owners, func(o metav1.OwnerReference) bool { return o.Controller != nil && *o.Controller }); at >= 0 {
		return fmt.Errorf("%s names %s %s as its controller, but a child's controller is its parent: remove that owner reference", w.ref, owners[at].Kind, owners[at].Name)
	}
	if len(owners) == 0 {
		owners = nil
	}
	w.manifest.SetOwnerReferences(owners)
	return nil
}

func (c *Call) ownerReference() metav1.OwnerReference {
	parent, kind := c.parent.Object, c.parent.Kind.GVK
	return metav1.OwnerReference{
		APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: parent.Name, UID: parent.UID,
		Controller: new(true), BlockOwnerDeletion: new(true),
	}
}

// namesOtherVersion reports whether a child refers to the parent by another API
// version. The garbage collector could not follow that once it is no longer served.
func (c *Call) namesOtherVersion(m *member) bool {
	ours := c.ownerReference()
	return slices.ContainsFunc(m.owners(), func(o metav1.OwnerReference) bool { return o.UID == ours.UID && o.APIVersion != ours.APIVersion })
}

func (c *Call) parentRef() ref { return ref{c.parent.Kind.GVK.GroupKind(), c.parent.Object.Key()} }

// differences names the values in w that a child does not have, marks aside.
func (w *wanted) differences(m *member) fieldpath.Tally {
	return manifest.Differences(w.unmarked(), m.Doc())
}

// unmarked is the standing part of the manifest, less what ties it to the parent.
func (w *wanted) unmarked() jsondoc.Doc {
	doc := maps.Clone(w.standing(w.manifest.Object))
	metadata := jsondoc.Copy(jsondoc.Child(doc, "metadata"))
	delete(metadata, "ownerReferences")
	for _, section := range []string{"labels", "annotations"} {
		maps.DeleteFunc(jsondoc.Child(metadata, section), func(key string, _ any) bool { return names.IsKey(key) })
	}
	doc["metadata"] = metadata
	return doc
}

// checkFindable makes sure that the clean-up will look where a distant child is.
func (c *Call) checkFindable(kind schema.GroupVersionKind, key types.NamespacedName) error {
	what := ref{kind.GroupKind(), key}
	owned := ownedKinds(c.parent.Kind)
	at := slices.IndexFunc(owned, func(child registry.Child) bool { return child.GVK.GroupKind() == what.kind })
	switch {
	case at < 0:
		return fmt.Errorf("%s is outside its parent's namespace, so the operator itself has to delete it: add %s", what, ownsCall(kind, ""))
	case !owned[at].AnyNamespace && !c.families.options.Scope.Contains(key.Namespace):
		return c.errOutOfScope(kind, key)
	}
	return nil
}

func (c *Call) errOutOfScope(kind schema.GroupVersionKind, key types.NamespacedName) error {
	if c.parent.Kind.Adapted {
		return fmt.Errorf("%s is outside the namespaces that the operator serves: add its namespace with --namespace", ref{kind.GroupKind(), key})
	}
	return fmt.Errorf("%s is outside the namespaces that the operator serves: allow that with %s", ref{kind.GroupKind(), key}, ownsCall(kind, ", handler.AnyNamespace()"))
}

func ownsCall(kind schema.GroupVersionKind, options string) string {
	return fmt.Sprintf("handler.Owns(%q, %q%s)", kind.GroupVersion(), kind.Kind, options)
}

// ownedKinds lists the kinds that any of a kind's handlers owns, and how far they reach.
func ownedKinds(kind *registry.Kind) (owned []registry.Child) {
	for _, h := range kind.Handlers {
		for _, child := range h.Children {
			at := slices.IndexFunc(owned, func(other registry.Child) bool { return other.GVK.GroupKind() == child.GVK.GroupKind() })
			if at < 0 {
				at, owned = len(owned), append(owned, registry.Child{GVK: child.GVK})
			}
			owned[at].AnyNamespace = owned[at].AnyNamespace || child.AnyNamespace
		}
	}
	return owned
}
