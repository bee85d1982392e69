package children

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/children/manifest"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/kube"
)

// neverStored is a resource version that no object has. An apply that carries it
// creates an object that is absent, and conflicts with one that exists.
const neverStored = "1"

func (f *Families) resource(ctx context.Context, kind schema.GroupVersionKind) (*kube.Resource, error) {
	if known, ok := f.resources.Load(kind); ok {
		return known.(*kube.Resource), nil
	}
	resource, err := f.options.Cluster.Discover(ctx, kind)
	if err == nil {
		f.resources.Store(kind, resource)
	}
	return resource, err
}

// get reads an object from the server. It returns nil if there is none.
func (f *Families) get(ctx context.Context, resource *kube.Resource, key types.NamespacedName) (m *member, err error) {
	text, err := resource.Get(ctx, key)
	if err == nil {
		return f.parse(resource.Kind, text)
	}
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return nil, fmt.Errorf("read %s: %w", ref{resource.Kind.GroupKind(), key}, err)
}

// apply writes w over one version of a child or, if that is nil, only where there
// is no object. Anything else is a conflict.
func (c *Call) apply(ctx context.Context, w *wanted, over *member) (stored *member, err error) {
	if err := c.checkBrake(w, over); err != nil {
		return nil, err
	}
	if w.distant {
		if err := c.prepareDistant(w.resource, w.key); err != nil {
			return nil, err
		}
	}
	content, err := c.content(ctx, w, over)
	switch {
	case err != nil:
	case over == nil || c.isPlain(over):
		stored, err = c.send(ctx, w, content, over)
	default:
		stored, err = c.overwrite(ctx, w, content, over)
	}
	if err != nil {
		return nil, c.families.hideSecrets(w, err)
	}
	c.countWrite(w)
	return stored, nil
}

func (c *Call) send(ctx context.Context, w *wanted, content jsondoc.Doc, over *member) (stored *member, err error) {
	err = c.withPatch(ctx, w, content, over, func(patch client.Patch, opts ...client.PatchOption) (err error) {
		stored, err = c.patch(ctx, w.resource, w.key, patch, opts...)
		return err
	})
	if over == nil && c.needsPlainWrite(err) {
		return c.create(ctx, w, c.markedPlain(content))
	}
	return stored, err
}

func applyPatch(content jsondoc.Doc, over *member) client.Patch {
	guard := jsondoc.Doc{"resourceVersion": neverStored}
	if over != nil {
		guard = jsondoc.Doc{"resourceVersion": over.ResourceVersion, "uid": string(over.UID)}
	}
	return client.RawPatch(types.ApplyPatchType, manifest.Body(jsondoc.Merge(content, jsondoc.Doc{"metadata": guard})))
}

func (c *Call) prepareDistant(resource *kube.Resource, key types.NamespacedName) error {
	if err := c.checkFindable(resource.Kind, key); err != nil {
		return err
	}
	if err := c.parent.HoldFinalizer(); err != nil {
		return fmt.Errorf("%s needs a finalizer on its parent: %w", ref{resource.Kind.GroupKind(), key}, err)
	}
	return nil
}

func (c *Call) patchMetadata(ctx context.Context, resource *kube.Resource, m *member, metadata jsondoc.Doc) (*member, error) {
	metadata["resourceVersion"] = m.ResourceVersion
	return c.patch(ctx, resource, m.Key(), client.RawPatch(types.MergePatchType, []byte(jsondoc.Text(jsondoc.Doc{"metadata": metadata}))))
}

func (c *Call) patch(ctx context.Context, resource *kube.Resource, key types.NamespacedName, patch client.Patch, opts ...client.PatchOption) (stored *member, err error) {
	f, reply := c.families, &undecoded{Unstructured: stub(resource, key)}
	finish := c.beginWrite(resource.Kind, key)
	defer func() { finish(ownWrite{stored: stored}) }()
	// One manager for all handlers: the last apply says what the child is, so a field
	// that the create handler set and the update handler leaves out is dropped.
	if err := f.options.Client.Patch(ctx, reply, patch, append(opts, client.FieldOwner(f.options.Operator))...); err != nil {
		return nil, c.explain(err, "write", "create and patch", resource, key)
	}
	if reply.text == "" { // client-go has a feature gate for CBOR
		reply.text = jsondoc.Text(reply.Object)
	}
	return f.parse(resource.Kind, reply.text)
}

// undecoded names an object in a request, and takes the reply as text, which is how it is cached.
type undecoded struct {
	*unstructured.Unstructured
	text string
}

func (u *undecoded) UnmarshalJSON(data []byte) error {
	u.text = string(data)
	return nil
}

// remove deletes exactly one version of a child: any other is a conflict. It returns
// what is then under its name, since a finalizer or a grace period may keep it. The
// policy is always named: by default some kinds, such as Job, leave their children behind.
func (c *Call) remove(ctx context.Context, resource *kube.Resource, m *member, policy metav1.DeletionPropagation) (left *member, err error) {
	var outcome ownWrite
	finish := c.beginWrite(resource.Kind, m.Key())
	defer func() { finish(outcome) }()
	err = c.families.options.Client.Delete(ctx, stub(resource, m.Key()),
		client.Preconditions{UID: &m.UID, ResourceVersion: &m.ResourceVersion}, client.PropagationPolicy(policy))
	if client.IgnoreNotFound(err) != nil {
		return nil, c.explain(err, "delete", "delete", resource, m.Key())
	}
	switch left, err = c.families.get(ctx, resource, m.Key()); {
	case err != nil:
	case left != nil && left.UID == m.UID:
		outcome.stored = left
	default:
		outcome.deleted = m.UID
	}
	return left, err
}

// discard deletes a child, whichever version it has by now.
func (c *Call) discard(ctx context.Context, resource *kube.Resource, m *member, policy metav1.DeletionPropagation) error {
	return c.onChild(ctx, resource, m, func(m *member) error {
		_, err := c.remove(ctx, resource, m, policy)
		return err
	})
}

// checkCreatable has the server validate w as a new object, before the old one is given up for it.
func (c *Call) checkCreatable(ctx context.Context, w *wanted) error {
	content, err := c.content(ctx, w, nil)
	if err != nil {
		return err
	}
	validation := metav1.FieldValidationStrict
	if c.parent.Handler.PlainChildren {
		validation = metav1.FieldValidationIgnore
	}
	err = c.families.options.Client.Create(ctx, &unstructured.Unstructured{Object: content}, client.DryRunAll, client.FieldValidation(validation))
	switch {
	// These refusals may be due to the old object: it has the name, the quota or the port.
	case err == nil, apierrors.IsAlreadyExists(err), strings.Contains(err.Error(), "exceeded quota"), strings.Contains(err.Error(), "already allocated"):
		return nil
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		return c.families.hideSecrets(w, fmt.Errorf("%s is kept, since its replacement is not valid: %w", w.ref, err))
	}
	err = c.explain(err, "create", "create", w.resource, w.key)
	return c.families.hideSecrets(w, fmt.Errorf("%s is kept, since a dry run of its replacement failed: %w", w.ref, err))
}

func stub(resource *kube.Resource, key types.NamespacedName) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(resource.Kind)
	u.SetNamespace(key.Namespace)
	u.SetName(key.Name)
	return u
}

func (c *Call) explain(err error, action, verbs string, resource *kube.Resource, key types.NamespacedName) error {
	what := ref{resource.Kind.GroupKind(), key}
	if kube.LacksPermission(err) {
		how := ", as " + ownsCall(resource.Kind, "") + " does in generated RBAC"
		if c.parent.Kind.Adapted {
			how = ""
		}
		return fmt.Errorf("no permission to %s %s: grant the operator %s on %s%s: %w", action, what, verbs, resource.Plural, how, err)
	}
	return fmt.Errorf("%s %s: %w", action, what, err)
}
