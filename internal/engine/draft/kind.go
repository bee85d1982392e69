// Package draft is an object together with the changes that are yet to be written to
// it. It works out each request, and takes in each reply, but sends nothing.
//
// Every request carries the resource version that it was worked out from, which also
// binds it to the object's UID: the status endpoint of a custom resource ignores a UID.
package draft

import (
	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/redact"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
)

// Kind is a registered kind, as one operator serves it.
type Kind struct {
	*registry.Kind
	Operator names.Operator
	// Watched are the paths that the kind's handlers name.
	Watched []fieldpath.Path
	// SecretPaths hold the values that must stay out of ledgers and messages.
	SecretPaths []fieldpath.Path
}

// KindOf describes a kind whose registration is complete.
func KindOf(operator names.Operator, kind *registry.Kind) *Kind {
	return &Kind{Kind: kind, Operator: operator, Watched: kind.WatchedPaths(), SecretPaths: redact.Paths(kind.GVK, kind.Sensitive)}
}

// Layout is what a kind's status can hold of ours.
type Layout struct {
	// Subresource is set if status is written through its own endpoint.
	Subresource bool
	// Ledger is set if the ledger goes in status. The next three count only then.
	Ledger                                         bool
	ObservedGeneration, Ready, ConditionGeneration bool
}

// FullLayout is that of a kind whose status keeps everything.
var FullLayout = Layout{Subresource: true, Ledger: true, ObservedGeneration: true, Ready: true, ConditionGeneration: true}

func (l *Layout) statusEndpoint() string {
	if l.Subresource {
		return "status"
	}
	return ""
}
