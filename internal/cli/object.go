package cli

import (
	"context"
	"errors"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/cli/explain"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/engine/requires"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/kube/watcher"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
)

var explainCommand = command{
	name: "explain", arguments: "KIND/NAME", summary: "Show what an object's handlers have done, and what is due.",
	define: func(in *invocation) func(context.Context, []string) error {
		return onObject(in.sessionFlags("the object's namespace (default: the kubeconfig's)"), (*session).explain)
	},
}

// onObject is the action of a command that works on one object.
func onObject(open func(context.Context) (*session, error), action func(*session, context.Context, target, located) error) func(context.Context, []string) error {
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
		if scope, _ := watcher.ParseScope(s.operator.Namespaces); !scope.Contains(at.key.Namespace) {
			return s.print("Note: unless run is given --namespace, the operator does not serve %s.\n", at.key.Namespace)
		}
		if s.isUnselected(ctx, at.key.Namespace) {
			return s.print("Note: %s does not match the namespace selector %q, so the operator only cleans up there.\n", at.key.Namespace, s.operator.NamespaceSelector)
		}
		return nil
	}
}

// isUnselected is false for a namespace that cannot be read.
func (s *session) isUnselected(ctx context.Context, namespace string) bool {
	if s.operator.NamespaceSelector == "" || namespace == "" {
		return false
	}
	resource, err := s.cluster.Discover(ctx, corev1.SchemeGroupVersion.WithKind("Namespace"))
	if err != nil {
		return false
	}
	matching, err := resource.List(ctx, "", metav1.ListOptions{LabelSelector: s.operator.NamespaceSelector, FieldSelector: "metadata.name=" + namespace})
	return err == nil && !gjson.Get(matching, "items.0").Exists()
}

func (s *session) explain(ctx context.Context, t target, at located) error {
	text, err := at.resource.Get(ctx, at.key)
	if err != nil {
		return err
	}
	around, err := s.surroundings(ctx, plan.Ref{Kind: t.kind, Key: at.key}, text)
	replica := s.replicaLines(ctx, types.UID(gjson.Get(text, "metadata.uid").Str))
	if failure := s.print("%s%s", explain.Object(t.kind, s.operator.Name, text, s.operator.Now(), around), replica); err == nil || failure != nil {
		return failure
	}
	return s.print("\nNote: it is not known which other objects this one waits for: %v\n", err)
}

// surroundings reads what an object requires and, if it is on its way out, what requires it.
func (s *session) surroundings(ctx context.Context, ref plan.Ref, text string) (*requires.Graph, error) {
	o, err := object.Parser{Operator: s.operator.Name, Kind: ref.Kind.GVK}.Parse(text)
	if err != nil {
		return nil, err
	}
	graph := requires.New(s.operator.Name, func(plan.Ref) {})
	if err := s.readTargets(ctx, graph, ref.Kind, o, map[plan.Ref]bool{ref: true}); err != nil {
		return nil, err
	}
	for _, kind := range s.kinds() {
		if kind.Requires(ref.Kind) && graph.IsGoing(ref.Kind, o) {
			err := s.eachObject(ctx, kind, ref.Key.Namespace, func(_ *kube.Resource, dependent *object.Object) { graph.See(kind, dependent, false) })
			if err != nil && !errors.Is(err, errNoNamespaces) {
				return nil, err
			}
		}
	}
	return graph, nil
}

// readTargets goes on to the targets' targets, which may close a cycle.
func (s *session) readTargets(ctx context.Context, graph *requires.Graph, kind *registry.Kind, o *object.Object, read map[plan.Ref]bool) error {
	graph.See(kind, o, false)
	targets, _ := plan.TargetsOf(kind, o) // explain itself shows this failure
	for _, ref := range targets {
		if read[ref] || ref.Key.Name == "" || len(content.IsPathSegmentName(ref.Key.Name)) > 0 {
			continue
		}
		read[ref] = true
		resource, err := s.cluster.Discover(ctx, ref.Kind.GVK)
		if err != nil {
			return err
		}
		text, err := resource.Get(ctx, ref.Key)
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return err
		}
		next, err := object.Parser{Operator: s.operator.Name, Kind: ref.Kind.GVK}.Parse(text)
		if err == nil {
			err = s.readTargets(ctx, graph, ref.Kind, next, read)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
