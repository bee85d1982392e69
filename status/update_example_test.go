//go:build !quick

package status_test

import (
	"context"
	"fmt"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/status"
)

func ExampleUpdate() {
	ctx := context.Background()
	// cluster is any controller-runtime client.Client.
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", GenerateName: "db-"},
		Spec:       corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone},
	}
	if err := cluster.Create(ctx, service); err != nil {
		log.Fatal(err)
	}

	err := status.Update(ctx, cluster, service, func(f status.Fields) error {
		published := metav1.Condition{Type: "Published", Status: metav1.ConditionTrue, Reason: "RecordCreated"}
		return f.SetCondition(published, service.Generation, time.Now())
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(service.Status.Conditions[0].Reason)
	// Output: RecordCreated
}
