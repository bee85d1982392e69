package registry

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Child is a kind that a handler creates objects of.
type Child struct {
	GVK schema.GroupVersionKind
	// AdoptByName takes over an existing object that has no controller.
	AdoptByName bool
}

// Related is a kind that a handler reads from the cache.
type Related struct {
	GVK schema.GroupVersionKind
}

// Family is one call's access to other objects.
type Family interface {
	Apply(ctx context.Context, child client.Object) error
	Ensure(ctx context.Context, child client.Object) error
}

// ChildCleanupID is the id of the delete handler that removes the children which
// no owner reference can tie to their parent. It is stored in ledgers.
const ChildCleanupID = "gopf-children"

func (k *Kind) addChildCleanup() {}
