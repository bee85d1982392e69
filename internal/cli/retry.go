package cli

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

var retryCommand = command{
	name: "retry", arguments: "KIND/NAME | KIND --all", define: defineRetry,
	summary: "Have the operator try failed handlers again now.",
}

func defineRetry(in *invocation) func(context.Context, []string) error {
	open := in.sessionFlags("the object's namespace (default: the kubeconfig's; with --all, all that are served)")
	all := in.flags.Bool("all", false, "every object of the kind; a thing that is Missing or CreateUnknown stays so")
	return func(ctx context.Context, args []string) error {
		wholeKind := len(args) == 1 && !strings.Contains(args[0], "/")
		switch {
		case !*all && wholeKind:
			return usageError{errors.New("name one object as KIND/NAME, or add --all for every object of the kind")}
		case !*all:
			return onObject(open, (*session).retry)(ctx, args)
		case !wholeKind:
			return usageError{errors.New("--all takes a kind and no name, as in: retry KIND --all")}
		}
		s, err := open(ctx)
		if err != nil {
			return err
		}
		kind, err := s.findKind(ctx, args[0])
		if err != nil {
			return err
		}
		return s.retryAll(ctx, kind)
	}
}

// nudge gives the retry annotation a new value.
func (s *session) nudge(ctx context.Context, at located, prefix string) (*object.Object, error) {
	name := s.operator.Name
	patch := jsondoc.Doc{"metadata": jsondoc.Doc{"annotations": jsondoc.Doc{name.Retry(): prefix + s.operator.Now().UTC().Format(time.RFC3339Nano)}}}
	return at.resource.Patch(ctx, kube.Patch{Key: at.key, Body: jsondoc.Text(patch)}, object.Parser{Operator: name, Kind: at.resource.Kind})
}

func (s *session) retry(ctx context.Context, _ target, at located) error {
	o, err := s.nudge(ctx, at, "")
	if err != nil {
		return err
	}
	if paused := s.operator.Name.Paused(); o.Annotation(paused) == "true" {
		return s.print("%s is paused. Any failed handlers are tried again once the annotation %s is removed.\n", at, paused)
	}
	return s.print("Asked for any failed handlers of %s to be tried again.\n", at)
}

// retryAll lists first, since a listing that waits for writes may expire.
func (s *session) retryAll(ctx context.Context, kind *registry.Kind) error {
	var chosen []located
	stopped := 0
	err := s.eachObject(ctx, kind, s.givenNamespace(), func(resource *kube.Resource, o *object.Object) {
		stored := ledger.Find(o.Ledgers(s.operator.Name), o.UID).Ledger
		if stored != nil && slices.ContainsFunc(stored.Records, func(r ledger.Record) bool { return r.Resource.Stage.NeedsPerson() }) {
			stopped++
		}
		if s.mayHaveFailed(kind, o, stored) {
			chosen = append(chosen, located{resource, types.NamespacedName{Namespace: strings.Clone(o.Namespace), Name: strings.Clone(o.Name)}})
		}
	})
	if err != nil && len(chosen) == 0 {
		return err
	}
	asked := 0
	for _, at := range chosen {
		switch _, failure := s.nudge(ctx, at, names.RetryOfAll); {
		case failure == nil:
			asked++
		case ctx.Err() != nil:
			return errors.New("interrupted: retry again to finish")
		case !apierrors.IsNotFound(failure):
			err = errors.Join(err, at.failure(failure))
		}
	}
	err = errors.Join(err, s.print("Asked for any failed handlers to be tried again. %s objects: %d\n", kind.GVK.Kind, asked))
	if stopped > 0 {
		err = errors.Join(err, s.print("Those that are Missing or CreateUnknown stay so until each is retried by name: %d\n", stopped))
	}
	return err
}

// mayHaveFailed leaves out the objects that the operator has nothing to do with.
// Daemons and resume handlers store no failure, so their filters have to tell.
func (s *session) mayHaveFailed(kind *registry.Kind, o *object.Object, stored *ledger.Ledger) bool {
	if stored != nil || slices.Contains(o.Finalizers(), s.operator.Name.Finalizer()) {
		return true
	}
	facts, _ := plan.KindOf(s.operator.Name, kind).Gather(o, o) // a filter that fails does not match
	return slices.Contains(facts.Matches, true)
}
