package watcher

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/object/names"
)

// Each lists a scope's objects once. One namespace that fails does not keep the others from being read.
func Each(ctx context.Context, resource *kube.Resource, scope Scope, operator names.Operator, visit func(*object.Object)) (err error) {
	namespaces, fixed := scope.Names()
	if !fixed || !resource.Namespaced {
		namespaces = []string{metav1.NamespaceAll}
	}
	for _, namespace := range namespaces {
		failure := resource.Each(ctx, namespace, object.Parser{Operator: operator, Kind: resource.Kind}, func(o *object.Object) {
			if scope.Contains(o.Namespace) {
				visit(o)
			}
		})
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("list %s: %w", resource.Plural, failure))
		}
	}
	return err
}
