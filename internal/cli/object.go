package cli

import (
	"context"
	"time"

	"github.com/gopf-dev/gopf/internal/cli/explain"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/kube/watcher"
	"github.com/gopf-dev/gopf/internal/object"
)

var (
	explainCommand = command{
		name: "explain", arguments: "KIND/NAME", summary: "Show what an object's handlers have done, and what is due.",
		define: onObject((*session).explain),
	}
	retryCommand = command{
		name: "retry", arguments: "KIND/NAME", summary: "Have the operator try an object's failed handlers again now.",
		define: onObject((*session).retry),
	}
)

// onObject defines a command that works on one object.
func onObject(action func(*session, context.Context, target, located) error) func(*invocation) func(context.Context, []string) error {
	return func(in *invocation) func(context.Context, []string) error {
		open := in.sessionFlags("the object's namespace (default: the kubeconfig's)")
		return func(ctx context.Context, args []string) error {
			kind, name, err := splitTarget(args)
			if err != nil {
				return err
			}
			s, err := open(ctx)
			if err != nil {
				return err
			}
			t := target{name: name}
			if t.kind, err = s.findKind(ctx, kind); err != nil {
				return err
			}
			at, err := s.locate(ctx, t)
			if err != nil {
				return err
			}
			if err := action(s, ctx, t, at); err != nil {
				return at.failure(err)
			}
			if scope, _ := watcher.ParseScope(in.operator.Namespaces); !scope.Contains(at.key.Namespace) {
				return in.print("Note: unless run is given --namespace, the operator does not serve %s.\n", at.key.Namespace)
			}
			return nil
		}
	}
}

func (s *session) explain(ctx context.Context, t target, at located) error {
	text, err := at.resource.Get(ctx, at.key)
	if err != nil {
		return err
	}
	return s.print("%s", explain.Object(t.kind, s.operator.Name, text, s.operator.Now()))
}

func (s *session) retry(ctx context.Context, _ target, at located) error {
	name := s.operator.Name
	nudge := jsondoc.Doc{"metadata": jsondoc.Doc{"annotations": jsondoc.Doc{name.Retry(): s.operator.Now().UTC().Format(time.RFC3339Nano)}}}
	o, err := at.resource.Patch(ctx, kube.Patch{Key: at.key, Body: jsondoc.Text(nudge)}, object.Parser{Operator: name, Kind: at.resource.Kind})
	if err != nil {
		return err
	}
	if o.Annotation(name.Paused()) == "true" {
		return s.print("%s is paused. Any failed handlers are tried again once the annotation %s is removed.\n", at, name.Paused())
	}
	return s.print("Asked for any failed handlers of %s to be tried again.\n", at)
}
