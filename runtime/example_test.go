package runtime_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
)

func greet(_ context.Context, r *handler.Request[corev1.ConfigMap]) (any, error) {
	r.Log.Info("Hello")
	return nil, nil
}

func ExampleOperator_Main() {
	op := runtime.New("greeter.example.com", runtime.WithNamespaces("team-*", "!team-legacy"))
	handler.For[corev1.ConfigMap](op, "v1", "ConfigMap").OnCreate("greet", greet)
	op.Main()
}

// Mistakes are reported before anything connects.
func ExampleOperator_Run() {
	op := runtime.New("greeter.example.com", runtime.WithWorkers(0))
	fmt.Println(op.Run(context.Background()))
	// Output: 0 is not a number of workers: give at least 1
}

// One process serves several clusters with an Operator for each.
func ExampleWithConfig() {
	var clusters []*rest.Config // from clientcmd, for instance
	ended := make(chan error)
	for _, config := range clusters {
		op := runtime.New("greeter.example.com", runtime.WithConfig(config))
		handler.For[corev1.ConfigMap](op, "v1", "ConfigMap").OnCreate("greet", greet)
		go func() { ended <- op.Run(context.Background()) }()
	}
	for range clusters {
		fmt.Println(<-ended)
	}
}
