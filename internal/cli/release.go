package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/gopf-dev/gopf/internal/cli/release"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
)

var releaseCommand = command{
	name: "release", arguments: "[KIND | KIND/NAME]", define: defineRelease,
	summary: "Remove the operator's finalizers and ledgers from objects, for uninstalling.",
}

const releaseWarning = `Released objects are deleted without their delete handlers, and are new to this operator if it runs again.
Stop the operator first: a running one puts its finalizers and ledgers back.
`

// marked is an object that has something of the operator's on it.
type marked struct {
	kind   release.Kind
	object *object.Object
}

func defineRelease(in *invocation) func(context.Context, []string) error {
	open := in.sessionFlags("only this namespace (default: all that are served; for KIND/NAME, the kubeconfig's)")
	yes := in.flags.Bool("yes", false, "do it; without this, the objects are only listed")
	return func(ctx context.Context, args []string) error {
		kind, name, err := splitSelection(args)
		if err != nil {
			return err
		}
		s, err := open(ctx)
		if err != nil {
			return err
		}
		t := target{name: name}
		if len(args) > 0 {
			if t.kind, err = s.findKind(ctx, kind); err != nil {
				return err
			}
		}
		// One kind or object that fails does not keep the others held.
		found, err := s.findMarked(ctx, t)
		switch {
		case len(found) == 0 && err != nil:
			return err
		case len(found) == 0:
			return in.print("There is nothing to release.\n")
		}
		return errors.Join(err, s.release(ctx, found, *yes))
	}
}

// splitSelection leaves the name empty for a whole kind, and the kind too for all.
func splitSelection(args []string) (kind, name string, err error) {
	switch {
	case len(args) == 0:
		return "", "", nil
	case len(args) == 1 && !strings.Contains(args[0], "/"):
		return args[0], "", nil
	}
	return splitTarget(args)
}

func (s *session) findMarked(ctx context.Context, t target) (found []marked, err error) {
	if t.name != "" {
		return s.findOne(ctx, t)
	}
	for _, kind := range s.kinds() {
		if t.kind == nil || t.kind == kind {
			more, failure := s.findAll(ctx, kind)
			found, err = append(found, more...), errors.Join(err, failure)
		}
	}
	return found, err
}

func (s *session) findOne(ctx context.Context, t target) ([]marked, error) {
	at, err := s.locate(ctx, t)
	if err != nil {
		return nil, err
	}
	kind := release.Kind{Operator: s.operator.Name, Kind: t.kind, Resource: at.resource}
	o, err := kind.Get(ctx, at.key)
	switch {
	case err != nil:
		return nil, at.failure(err)
	case kind.Describe(o) == "":
		return nil, nil
	}
	return []marked{{kind, o}}, nil
}

func (s *session) findAll(ctx context.Context, registered *registry.Kind) (found []marked, err error) {
	err = s.eachObject(ctx, registered, s.givenNamespace(), func(resource *kube.Resource, o *object.Object) {
		if kind := (release.Kind{Operator: s.operator.Name, Kind: registered, Resource: resource}); kind.Describe(o) != "" {
			found = append(found, marked{kind, o})
		}
	})
	if _, absent := errors.AsType[*kube.NotServedError](err); absent {
		return nil, s.print("Skipping %s, which the cluster does not serve in %s.\n", registered.GVK.Kind, registered.GVK.GroupVersion())
	}
	if errors.Is(err, errNoNamespaces) {
		return nil, s.print("Skipping %s, which is in no namespace.\n", registered.GVK.Kind)
	}
	return found, err
}

func (s *session) release(ctx context.Context, found []marked, yes bool) error {
	verb := "Would release"
	if yes {
		verb = "Released"
	}
	var failures []error
	for _, m := range found {
		at := located{m.kind.Resource, m.object.Key()}
		if ctx.Err() != nil {
			return errors.Join(append(failures, errors.New("interrupted: release again to finish"))...)
		}
		if yes {
			if err := m.kind.Release(ctx, m.object); err != nil {
				failures = append(failures, at.failure(err))
				continue
			}
		}
		failures = append(failures, s.print("%s %s: %s\n", verb, at, m.kind.Describe(m.object)))
	}
	failures = append(failures, s.print("\n%s", releaseWarning))
	if !yes {
		failures = append(failures, errors.New("nothing was changed: add --yes to release what is listed"))
	}
	return errors.Join(failures...)
}
