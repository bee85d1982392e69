package registry

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// Resource marks a sync handler as that of a thing outside the cluster.
type Resource struct {
	// State is the type of the handler's result, or nil if it has none.
	State reflect.Type
	// Scope tells apart clusters that share an outside account.
	Scope string
	// Name, unless nil, gives the thing's name for a *T. Calls for one name take turns.
	Name func(decoded any) string
	// OnlyObserved is set if the thing is never changed.
	OnlyObserved bool
	// DeletedAfter are the resources that must be gone before this one is deleted.
	DeletedAfter []*Handler
}

// FirstID is the id that the handler had in the first build.
func (h *Handler) FirstID() string {
	if len(h.Formerly) > 0 {
		return h.Formerly[0]
	}
	return h.ID
}

// OwnerTag marks the thing of one object. It is a stored format: things outside carry it.
func (h *Handler) OwnerTag(operator names.Operator, kind schema.GroupKind, key types.NamespacedName) string {
	sum := sha256.Sum256([]byte(jsondoc.Text([]string{h.Resource.Scope, string(operator), kind.Group, kind.Kind, key.Namespace, key.Name, h.FirstID()})))
	return hex.EncodeToString(sum[:16])
}

// ResourceCall is what a call for a Resource knows of its object, beyond T.
type ResourceCall struct {
	// Stored is the ledger's record.
	Stored ledger.Resource
	// Ending is set if the object is being deleted, or released after a clean-up.
	Ending bool
	// Nudge is the value of the retry annotation.
	Nudge string
	// LastMessage is what the call before failed or waited with, as it is stored.
	LastMessage string
	// Unavailable is set if a dependency is down, so that nothing outside may be asked.
	Unavailable bool
}

// ResourceSession is what such a call can ask of the engine.
type ResourceSession interface {
	Resource() ResourceCall
	// Identity names the operator and the object.
	Identity() (operator names.Operator, kind *Kind, key types.NamespacedName, uid types.UID)
	// SetResource changes the ledger's record. It is stored by Save, or however the call ends.
	SetResource(ledger.Resource)
	// Rivals lists the records of other objects that have a text as their id, or as a name that they are making.
	Rivals(idOrName string) []Rival
	// Annotation reads an annotation, and Annotate sets one as Edit would.
	Annotation(key string) string
	Annotate(key, value string)
	// NewestNudge is the retry annotation as it is now, and not as the call began.
	NewestNudge() string
	// SetWork tells the handler's pieces of work apart in the idempotency key. With
	// ofState, so does the object's essence.
	SetWork(work string, ofState bool)
	// Act runs a change to the outside world: "Create", "Update" or "Delete". about says what it is for.
	Act(ctx context.Context, action, about string, change func() (id string, err error)) (id string, err error)
}

// Rival is another object's record for the same resource.
type Rival struct {
	Key types.NamespacedName
	ledger.Resource
}

// HasResources reports whether the kind has a Resource.
func (k *Kind) HasResources() bool {
	return slices.ContainsFunc(k.Handlers, func(h *Handler) bool { return h.Resource != nil })
}

// orderResources has resources deleted in the reverse of the order in which they are
// made. Validate may be called while an operator runs, so a repeat writes nothing.
func (k *Kind) orderResources() {
	var order []*Handler
	visited := map[*Handler]bool{}
	var visit func(*Handler)
	visit = func(h *Handler) {
		if h == nil || visited[h] {
			return
		}
		visited[h] = true
		for _, id := range h.After {
			visit(k.Handler(id))
		}
		if h.Resource != nil && h.Hold != nil {
			order = append(order, h)
		}
	}
	for _, h := range k.Handlers {
		visit(h)
	}
	for i, h := range order {
		if !slices.Equal(h.Resource.DeletedAfter, order[i+1:]) {
			h.Resource.DeletedAfter = order[i+1:]
		}
	}
}

func (h *Handler) checkResource() []error {
	if key := names.Operator("operator").ResourceID(h.FirstID()); h.Resource != nil && len(validation.IsQualifiedName(key)) > 0 {
		return []error{fmt.Errorf("%q cannot be part of the annotation that keeps the thing's id: use at most 55 letters, digits, '_', '-' and '.', with a letter or digit last", h.FirstID())}
	}
	return nil
}

// AsResource makes the sync handler that register adds the handler of a resource.
func (s *Scope) AsResource(source Source, resource *Resource, deletes bool, register func()) {
	s.resourceSource, s.resource = source, func(h *Handler) {
		if h.Hold != nil || h.WhileDeleting && len(h.Filter.Replaced) == 0 {
			s.Registry.Mistake(source, "resource %q: Finalizes and WhileDeleting have no effect on a resource, whose Delete does that work: remove them", h.ID)
		}
		if h.Resource = resource; deletes {
			h.WhileDeleting, h.Hold = true, &Handler{}
		}
	}
	defer func() { s.resourceSource, s.resource = "", nil }()
	register()
}
