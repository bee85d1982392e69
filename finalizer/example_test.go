//go:build !quick

package finalizer_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/finalizer"
)

func Example() {
	ctx := context.Background()
	// cluster is any controller-runtime client.Client.
	settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", GenerateName: "settings-"}}
	if err := cluster.Create(ctx, settings); err != nil {
		log.Fatal(err)
	}

	if err := finalizer.Add(ctx, cluster, settings, "example.com/cleanup"); err != nil {
		log.Fatal(err)
	}
	fmt.Println(settings.Finalizers)

	if err := finalizer.Remove(ctx, cluster, settings, "example.com/cleanup"); err != nil {
		log.Fatal(err)
	}
	fmt.Println(settings.Finalizers)
	// Output:
	// [example.com/cleanup]
	// []
}
