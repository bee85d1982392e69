// Package tracing records an OpenTelemetry span for each call of a handler. The
// program chooses the SDK and the exporter; this package links neither.
package tracing

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/gopf-dev/gopf/internal/engine"
	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/runtime"
)

// WithProvider starts a span named "<Kind>/<handler>" for each call, and puts it in
// the handler's context. An error or a panic sets the span's status, without the
// values of a Secret or a Sensitive field; handler.Wait is not an error. A nil
// provider records nothing.
func WithProvider(provider trace.TracerProvider) runtime.Option {
	if provider == nil {
		return runtime.Option{}
	}
	calls := tracer{provider.Tracer("github.com/gopf-dev/gopf/runtime/tracing")}
	return operator.NewOption[runtime.Option](func(s *operator.Settings) { s.Around = append(s.Around, calls.around) })
}

type tracer struct{ trace.Tracer }

func (t tracer) around(ctx context.Context, call engine.CallInfo, next func(context.Context) error) error {
	ctx, span := t.Start(ctx, call.Kind.Kind+"/"+call.Handler.ID, trace.WithAttributes(
		attribute.String("gopf.kind", call.Kind.GroupKind().String()),
		attribute.String("gopf.handler", call.Handler.ID),
		attribute.Int("gopf.attempt", call.Attempt),
		attribute.String("gopf.object.name", call.Key.Name),
		attribute.String("gopf.object.uid", string(call.UID)),
		attribute.String("k8s.namespace.name", call.Key.Namespace),
	))
	defer span.End()
	err := next(ctx)
	if _, waits := errors.AsType[*registry.WaitError](err); waits {
		span.SetAttributes(attribute.String("gopf.waiting", call.Message(err)))
	} else if err != nil {
		span.SetStatus(codes.Error, call.Message(err)) // RecordError would export the raw text
	}
	return err
}
