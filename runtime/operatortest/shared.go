package operatortest

import (
	"slices"
	"strings"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/testenv/kubepath"
)

// No namespace keeps operators off each other's cluster-scoped objects and webhook
// configurations, so those that have any take turns.
var (
	turn       = make(chan struct{}, 1)
	turnHolder atomic.Pointer[string]
)

func (e *Env) needsTurn() bool {
	return e.model.Registry.HasWebhooks() || slices.ContainsFunc(e.model.Registry.Kinds, func(kind *registry.Kind) bool {
		mapping, err := e.cluster.mapper.RESTMapping(kind.GVK.GroupKind(), kind.GVK.Version)
		return len(kind.Handlers) > 0 && err == nil && mapping.Scope.Name() == meta.RESTScopeNameRoot
	})
}

func (e *Env) takeTurn() {
	e.T.Helper()
	if !e.needsTurn() {
		return
	}
	name := e.T.Name() + "/"
	if holder := turnHolder.Load(); holder != nil && strings.HasPrefix(name, *holder) {
		e.T.Fatal("this test already runs an operator that has webhooks or a cluster-scoped kind: start each in a test of its own")
	}
	turn <- struct{}{}
	turnHolder.Store(&name)
	e.undo = append(e.undo, func() {
		turnHolder.Store(nil)
		<-turn
	})
}

// isShared reports whether another test could write to the same object.
func (e *Env) isShared(target kubepath.Target) bool {
	return !e.owns(target.Namespace) && !strings.Contains(target.Name, e.Namespace)
}

// removeShared deletes what was created outside the test's namespaces. Those stay,
// since emptying one costs more than most tests do.
func (e *Env) removeShared() {
	e.T.Helper()
	for _, target := range e.journal.createdObjects() {
		// A namespace takes seconds to go, and could not be made again meanwhile.
		if e.owns(target.Namespace) || target.Resource.Resource == "namespaces" {
			continue
		}
		object, err := e.blank(target)
		if err == nil {
			err = e.Client.Delete(e.ctx, object)
		}
		if err == nil {
			err = e.Client.Patch(e.ctx, object, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))
		}
		if client.IgnoreNotFound(err) != nil {
			e.T.Errorf("remove %s: %v", target.Short(), err)
		}
	}
}
