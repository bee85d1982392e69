package runtime_test

import (
	"context"
	"log"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/gopf-dev/gopf/runtime"
)

func ExampleWithDeployment() {
	op := runtime.New("databases.example.com", runtime.WithDeployment(func(d *appsv1.Deployment) {
		c := &d.Spec.Template.Spec.Containers[0]
		c.EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "postgres"}}}}
		c.Args = append(c.Args, "--region=eu")
	}))
	region := op.Flags().String("region", "", "where new databases go")
	op.OnStartup("announce", func(context.Context) error {
		log.Print("making databases in ", *region)
		return nil
	})
	op.Main()
}
