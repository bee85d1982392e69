package engine

import (
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/engine/writer"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/stored/snapshot"
)

// migrate brings state that another build left into this one's terms.
func (p *pass) migrate() error {
	if l := p.draft.Ledger; l == nil || l.Version == p.kind.GVK.Version || p.gather() != nil {
		return nil
	}
	if len(p.draft.Ledger.Records) == 0 && p.draft.Ledger.Settled.IsZero() {
		p.draft.Ledger.Version = p.kind.GVK.Version
		return nil
	}
	inOldVersion, err := p.stateInVersion(p.draft.Ledger.Version)
	if err == nil {
		plan.MoveVersion(p.input(), inOldVersion)
	}
	return err
}

// stateInVersion is the object's state in another version of its kind, or zero if
// that version is no longer served.
func (p *pass) stateInVersion(version string) (snapshot.State, error) {
	k, base, ctx := p.kind, p.draft.Base(), p.kind.engine.writes
	resource := k.resource()
	if resource == nil {
		return snapshot.State{}, &kube.NotServedError{Kind: k.GVK}
	}
	resource = resource.InVersion(version)
	text, err := resource.Get(ctx, base.Key())
	if _, notServed := errors.AsType[*kube.NotServedError](err); notServed || apierrors.IsNotFound(err) {
		return snapshot.State{}, nil
	}
	if err != nil {
		return snapshot.State{}, err
	}
	old, err := object.Parser{Operator: k.engine.Name, Kind: resource.Kind}.Parse(text)
	if err != nil {
		return snapshot.State{}, err
	}
	if old.ResourceVersion != base.ResourceVersion {
		if err := p.draft.Refresh(ctx); err != nil {
			return snapshot.State{}, err
		}
		return snapshot.State{}, writer.ErrStale
	}
	return snapshot.Take(old, k.writer.Watched), nil
}
