package registry

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/yamldoc"
	"github.com/gopf-dev/gopf/internal/object/names"
)

// Child is a kind that a handler creates objects of.
type Child struct {
	GVK schema.GroupVersionKind
	// AnyNamespace is set if children may live outside the served namespaces, which
	// takes permissions in the whole cluster.
	AnyNamespace bool
	// AdoptByName takes over an existing object that has no controller.
	AdoptByName bool
	// AdoptMatching, unless nil, gives for a parent (a *T) the selector of the
	// objects to adopt. Children that do not match it are released.
	AdoptMatching func(parent any) (labels.Selector, error)
	// Inherit, unless nil, tests the JSON of an object that the parent controls but
	// this operator did not make.
	Inherit func(child string) (bool, error)
	// FormerManagers are the field managers that lose their fields in an inherited child.
	FormerManagers []string

	// OnlyAtCreation are the paths that are left to others once a child exists.
	OnlyAtCreation []fieldpath.Path

	Strategy Strategy
	// Rolling changes one child at a time.
	Rolling bool
	// AwaitReady keeps the handler waiting until the children are ready.
	AwaitReady bool
	// Checks say whether a child is ready. Without any, its kind's rules do.
	Checks []Check

	// isDefault is set if it was given to For.
	isDefault bool
}

// SetOnlyAtCreation adds paths to OnlyAtCreation.
func (c *Child) SetOnlyAtCreation(texts []string) error {
	paths, err := ParsePaths(texts)
	for _, path := range paths {
		isOneKey := len(path) == 3 && (path[1] == "labels" || path[1] == "annotations") && !names.IsKey(path[2])
		if path[0] == "apiVersion" || path[0] == "kind" || path[0] == "metadata" && !isOneKey {
			return fmt.Errorf("the operator has to keep %s: in metadata, name single labels and annotations of your own", path)
		}
		if path[0] == "stringData" && c.GVK.GroupKind() == (schema.GroupKind{Kind: "Secret"}) { // it is stored as data
			path[0] = "data"
		}
	}
	c.OnlyAtCreation = append(c.OnlyAtCreation, paths...)
	return err
}

// Strategy is how a child that differs from its declaration is updated.
type Strategy int

// The strategies.
const (
	InPlace Strategy = iota
	Recreate
	OnDelete
)

// Check tests a child's JSON, and returns what it still lacks or "".
type Check func(child string) (lacks string, err error)

// Related is a kind that a handler reads from the cache.
type Related struct {
	GVK schema.GroupVersionKind
	// AnyNamespace is set if objects outside the served namespaces are read, which
	// takes permissions in the whole cluster.
	AnyNamespace bool
	// Selector is the label selector that bounds the cache, or empty.
	Selector string

	isDefault bool
}

// Family is one call's access to other objects.
type Family interface {
	Apply(ctx context.Context, child client.Object) error
	Ensure(ctx context.Context, child client.Object) error
	Declare(children []client.Object) error
	Keep(children []client.Object) error
	UpToDate(ctx context.Context, child client.Object) (bool, error)
	// Children, Get and List return JSON.
	Children(ctx context.Context, kind schema.GroupVersionKind) ([]string, error)
	Get(kind schema.GroupVersionKind, key types.NamespacedName) (string, error)
	List(kind schema.GroupVersionKind, namespace string, selector labels.Selector) ([]string, error)
	// NoteCascade stores, for CleanUp, how the object's deletion is to treat its children.
	NoteCascade(ctx context.Context)
	// CleanUp is the work of the handler named ChildCleanupID.
	CleanUp(ctx context.Context) error
}

// Child returns how the handler owns a kind, or nil if it does not.
func (h *Handler) Child(kind schema.GroupKind) *Child {
	if at := slices.IndexFunc(h.Children, func(c *Child) bool { return c.GVK.GroupKind() == kind }); at >= 0 {
		return h.Children[at]
	}
	return nil
}

// Own adds a child kind. It replaces an earlier entry, such as the kind's default.
func (h *Handler) Own(child *Child) {
	if earlier := h.Child(child.GVK.GroupKind()); earlier != nil && !earlier.isDefault {
		h.repeated = append(h.repeated, "Owns "+child.GVK.Kind)
	}
	h.Children = append(slices.DeleteFunc(h.Children, func(c *Child) bool { return c.GVK.GroupKind() == child.GVK.GroupKind() }), child)
}

// Watched returns how the handler watches a kind, or nil if it does not.
func (h *Handler) Watched(kind schema.GroupVersionKind) *Related {
	if at := slices.IndexFunc(h.Related, func(r *Related) bool { return r.GVK == kind }); at >= 0 {
		return h.Related[at]
	}
	return nil
}

// Relate is Own for a related kind.
func (h *Handler) Relate(related *Related) {
	earlier := h.Watched(related.GVK)
	if earlier != nil && !earlier.isDefault {
		h.repeated = append(h.repeated, "Watches "+related.GVK.Kind)
	}
	h.Related = append(slices.DeleteFunc(h.Related, func(r *Related) bool { return r == earlier }), related)
}

func (h *Handler) markDefaults() {
	for _, child := range h.Children {
		child.isDefault = true
	}
	for _, related := range h.Related {
		related.isDefault = true
	}
}

// ParseYAML reads the objects of a manifest.
func ParseYAML(data []byte) ([]client.Object, error) {
	parsed, err := yamldoc.Objects(data)
	if err != nil {
		return nil, err
	}
	objects := make([]client.Object, len(parsed))
	for i, o := range parsed {
		objects[i] = o
	}
	return objects, nil
}

// ChildCleanupID is the id of the delete handler that removes the children which
// no owner reference can tie to their parent. It is stored in ledgers.
const ChildCleanupID = "gopf-children"

// addChildCleanup puts the handler named ChildCleanupID last, if the kind has
// children. It matches nothing: making a child that needs it makes it owed.
func (k *Kind) addChildCleanup() {
	isCleanup := func(h *Handler) bool { return h.ID == ChildCleanupID && h.Source == "" }
	// Validate may be called while an operator runs, so a repeat must write nothing.
	if isCleanup(k.lastHandler()) || !slices.ContainsFunc(k.Handlers, func(h *Handler) bool { return len(h.Children) > 0 }) {
		return
	}
	k.Handlers = slices.DeleteFunc(k.Handlers, isCleanup)
	cleanup := (&Scope{Codec: k.Codec}).NewHandler("", Delete, ChildCleanupID, nil)
	cleanup.Filter.Labels = []labels.Selector{labels.Nothing()}
	cleanup.Func = func(ctx context.Context, call *Call) (any, error) { return nil, call.Session.Family().CleanUp(ctx) }
	for _, h := range k.Handlers {
		if h.HoldsFinalizer() {
			cleanup.After = append(cleanup.After, h.ID)
			cmp.Or(h.HoldFor, h).noteCascadeFirst()
		}
	}
	k.Handlers = append(k.Handlers, cleanup)
}

// noteCascadeFirst is for a handler that the clean-up waits for, maybe past a restart.
func (h *Handler) noteCascadeFirst() {
	if fn := h.Func; fn != nil {
		h.Func = func(ctx context.Context, call *Call) (any, error) {
			call.Session.Family().NoteCascade(ctx)
			return fn(ctx, call)
		}
	}
}

func (k *Kind) lastHandler() *Handler {
	if len(k.Handlers) == 0 {
		return &Handler{}
	}
	return k.Handlers[len(k.Handlers)-1]
}
