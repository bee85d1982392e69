package registry

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/data/yamldoc"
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

	Strategy Strategy
	// Rolling changes one child at a time.
	Rolling bool
	// AwaitReady keeps the handler waiting until the children are ready.
	AwaitReady bool
	// Checks say whether a child is ready. Without any, kstatus's rules do.
	Checks []Check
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
	h.Children = append(slices.DeleteFunc(h.Children, func(c *Child) bool { return c.GVK.GroupKind() == child.GVK.GroupKind() }), child)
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
		}
	}
	k.Handlers = append(k.Handlers, cleanup)
}

func (k *Kind) lastHandler() *Handler {
	if len(k.Handlers) == 0 {
		return &Handler{}
	}
	return k.Handlers[len(k.Handlers)-1]
}
