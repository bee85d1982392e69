// Secretcopy is an operator that copies a Secret to every namespace that matches a
// selector. Whoever may create a SecretCopy can put Secrets in any namespace.
// Run it with: go run . --install-crds
package main

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
)

// SecretCopy names a Secret in its own namespace, and where the copies go.
type SecretCopy struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		SecretName        string `json:"secretName" required:"true"`
		NamespaceSelector string `json:"namespaceSelector" required:"true" min:"1"`
	} `json:"spec"`
}

func main() { newOperator().Main() }

func newOperator() *runtime.Operator {
	op := runtime.New("secretcopies.example.com")
	copies := handler.For[SecretCopy](op, "example.com/v1", "SecretCopy", handler.DefineCRD())
	copies.OnSync("copy", copySecret,
		handler.Owns("v1", "Secret", handler.AnyNamespace(), handler.Recreate()), // a Secret's type is immutable
		handler.Watches("v1", "Secret"),
		handler.Watches("v1", "Namespace"))
	return op
}

func copySecret(_ context.Context, r *handler.Request[SecretCopy]) (any, error) {
	spec := r.Object.Spec
	selector, err := labels.Parse(spec.NamespaceSelector)
	if err != nil {
		return nil, handler.Permanent(err)
	}
	source, err := handler.Related[corev1.Secret](r, "v1", "Secret").Get(r.Object.Namespace, spec.SecretName)
	if apierrors.IsNotFound(err) { // the copies stay meanwhile
		return nil, handler.Wait(time.Hour, "Secret %s does not exist", spec.SecretName)
	} else if err != nil {
		return nil, err
	}
	namespaces, err := handler.Related[corev1.Namespace](r, "v1", "Namespace").List("", selector)
	if err != nil {
		return nil, err
	}
	var copies []client.Object
	for _, namespace := range namespaces {
		if namespace.Name != source.Namespace && namespace.DeletionTimestamp == nil {
			copies = append(copies, &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: source.Name},
				Type:       source.Type, Data: source.Data,
			})
		}
	}
	r.Declare(copies...)
	return map[string]int{"namespaces": len(copies)}, nil
}
