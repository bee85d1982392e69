package tracing_test

import (
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/runtime/tracing"
)

func ExampleWithProvider() {
	provider := sdktrace.NewTracerProvider() // add sdktrace.WithBatcher and your exporter
	op := runtime.New("databases.example.com", tracing.WithProvider(provider))
	op.OnCleanup("flush-spans", provider.Shutdown)
	// Register handlers here.
	op.Main()
}
