package core

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
	"github.com/gopf-dev/gopf/timer"
)

func createAndUpdate(b *bed.Bed, apiVersion, kind string, opts ...handler.Option) func(*runtime.Operator) {
	return func(op *runtime.Operator) {
		widgets := handler.For[bed.Widget](op, apiVersion, kind, opts...)
		widgets.OnCreate("create", b.Calls.Note("create"))
		widgets.OnUpdate("update", change(b, "update"))
		widgets.OnDelete("delete", b.Calls.Note("delete"))
	}
}

func TestPromise16GuestKindsKeepTheLedgerInAnAnnotation(t *testing.T) {
	b := bed.New(t)
	b.Start(createAndUpdate(b, "example.com/v1", "Widget", handler.Guest()))
	created(b, "{spec: {}}")
	b.Equal("status", b.Widgets.Field("w", "status"), "")
	b.Contains(b.Widgets.Field("w", ledgerInAnnotation), "gopf/1")
}

func TestPromise16PodsAreRetriedWithoutAStatusWrite(t *testing.T) {
	b := bed.New(t)
	pods := b.Objects("v1", "Pod")
	b.Start(func(op *runtime.Operator) {
		handler.For[corev1.Pod](op, "v1", "Pod").OnCreate("create", func(_ context.Context, r *handler.Request[corev1.Pod]) (any, error) {
			if b.Calls.Add("%d", r.Attempt); r.Attempt < 3 {
				return nil, handler.RetryAfter(0, errDown)
			}
			return "done", nil
		})
	})
	pods.Create("p", "{spec: {containers: [{name: c, image: none}]}}")
	pods.Settle("p")
	b.Calls.Are("1", "2", "3")
	b.Contains(b.AwaitEvent("p", "ResultPruned"), "status.create", "return nil")
	for _, request := range b.Proxy.Requests() {
		b.Equal("a request for the status", strings.HasSuffix(request.Path, "/status"), false)
	}
}

func TestPromise16APrunedResultIsOneWarning(t *testing.T) {
	for kind, subresource := range map[string]bool{"Pruner": true, "Trimmer": false} {
		t.Run(kind, func(t *testing.T) {
			b := bed.New(t)
			crd := bed.CRD(kind, "{type: object, properties: {tick: {type: object, properties: {kept: {type: integer}}}}}")
			if !subresource {
				crd.Spec.Versions[0].Subresources = nil
			}
			b.Install(crd)
			b.Widgets = b.Objects("example.com/v1", kind)
			b.Start(func(op *runtime.Operator) {
				handler.For[bed.Widget](op, "example.com/v1", kind).OnTimer("tick", timer.Every(time.Hour), returning(map[string]int{"kept": 1, "lost": 2}))
			})
			created(b, "{spec: {}}")
			b.Contains(b.AwaitEvent("w", "ResultPruned"), "status.tick.lost", "x-kubernetes-preserve-unknown-fields")
			writes := b.Widgets.Writes("w")
			advanced(b, 2*time.Hour)
			b.Widgets.Create("second", "{spec: {}}")
			b.Widgets.Settle("second")
			b.Equal("writes after another run", b.Widgets.Writes("w"), writes)
			b.Equal("warnings", strings.Count(b.Log.String(), "ResultPruned"), 1)
			b.Contains(b.Widgets.Field("w", ledgerInAnnotation), "gopf/1")
		})
	}
}

func TestPromise16TheLedgerMovesWhenTheCRDChanges(t *testing.T) {
	b := bed.New(t)
	const strict = "{type: object}"
	b.Install(bed.CRD("Mover", strict))
	b.Widgets = b.Objects("example.com/v1", "Mover")
	b.Start(createAndUpdate(b, "example.com/v1", "Mover"))
	created(b, "{spec: {}}")
	for _, step := range []struct{ schema, to, from string }{
		{bed.Anything, ledgerInStatus, ledgerInAnnotation}, {strict, ledgerInAnnotation, ledgerInStatus},
	} {
		b.Install(bed.CRD("Mover", step.schema))
		b.Eventually("the ledger at "+step.to, func() bool { return b.Widgets.Field("w", step.to) != "" && b.Widgets.Field("w", step.from) == "" })
	}
	b.Widgets.Settle("w")
	b.Calls.Are("create w")
}

func TestPromise16AForgedAnnotationLoses(t *testing.T) {
	b := bed.New(t)
	register := createAndUpdate(b, "example.com/v1", "Widget")
	run := b.Start(register)
	created(b, "{spec: {}}")
	run.Stop()
	forged, _, err := (&ledger.Ledger{UID: b.Widgets.Get("w").GetUID(), Serial: 99, Version: "v1"}).Encode(ledger.Limits{Room: ledger.MaxSize})
	b.Must(err)
	b.Widgets.Patch("w", "{metadata: {annotations: {"+ledgerKey+": "+strconv.Quote(forged)+"}}}")
	b.Start(register)
	b.Widgets.Settle("w")
	b.Calls.Are("create w")
	b.Equal("the annotation", b.Widgets.Field("w", ledgerInAnnotation), "")
}

func TestPromise16AnErasedOrRewoundLedgerIsPutBack(t *testing.T) {
	b := bed.New(t)
	b.Widgets = b.Objects("example.com/v1", "Gadget")
	b.Start(createAndUpdate(b, "example.com/v1", "Gadget"))
	original := b.Widgets.Create("w", "{spec: {size: 1G}}")
	b.Widgets.Settle("w")
	for range 10 {
		manifest := original.DeepCopy()
		manifest.SetResourceVersion(b.Widgets.Get("w").GetResourceVersion())
		b.Must(b.Client.Update(b.Ctx, manifest))
		b.Widgets.Settle("w")
	}
	b.Equal("writes", b.Widgets.Writes("w"), 2+10)
	b.Equal("finalizers", b.Widgets.Field("w", "metadata.finalizers"), finalizers)

	old := b.Widgets.Field("w", ledgerInAnnotation)
	edited(b, "{spec: {size: 2G}}")
	for _, text := range []string{old, "damaged"} {
		edited(b, "{metadata: {annotations: {"+ledgerKey+": "+strconv.Quote(text)+"}}}")
		b.Contains(b.Widgets.Field("w", ledgerInAnnotation), "2G")
	}
	b.Calls.Are("create w 1G", "update 1G>2G spec.size")
}

func TestPromise16AWipedStatusGetsItsLedgerBack(t *testing.T) {
	b := bed.New(t)
	b.Start(createAndUpdate(b, "example.com/v1", "Widget"))
	created(b, "{spec: {}}")
	b.Widgets.PatchStatus("w", "null")
	b.Widgets.Settle("w")
	b.Calls.Are("create w")
	b.Equal("Ready", b.Widgets.Ready("w"), "True Succeeded")
}

func TestPromise17ANewerLedgerIsLeftAlone(t *testing.T) {
	b := bed.New(t)
	b.Widgets.Create("w", "{metadata: {finalizers: "+finalizers+"}, spec: {}}")
	b.Widgets.PatchStatus("w", "{gopf: {"+bed.Name+": "+strconv.Quote(ledger.Envelope(2, "anything"))+"}}")
	b.Widgets.Delete("w")
	b.Start(createAndUpdate(b, "example.com/v1", "Widget"))
	b.Widgets.Settle("w")
	b.Contains(b.AwaitEvent("w", "NewerLedger"), "format 2", "upgrade")
	b.Calls.Are()
	b.Equal("writes", b.Widgets.Writes("w"), 0)
}

func TestADamagedLedgerRepeatsNoCreateAndBlocksNoDeletion(t *testing.T) {
	b := bed.New(t)
	register := createAndUpdate(b, "example.com/v1", "Widget")
	run := b.Start(register)
	created(b, "{spec: {size: 1G}}")
	run.Stop()
	tampered := strings.Replace(b.Widgets.Field("w", ledgerInStatus), `"created":true`, `"created":false`, 1)
	b.Widgets.PatchStatus("w", "{gopf: {"+bed.Name+": "+strconv.Quote(tampered)+"}}")
	b.Start(register)
	b.Widgets.Create("other", "{spec: {}}")
	b.Widgets.Settle("other")
	b.Widgets.Settle("w")
	b.Contains(b.AwaitEvent("w", "DamagedLedger"), "checksum", "remove it")
	b.Widgets.Delete("w")
	b.Widgets.AwaitGone("w")
	b.Calls.Are("create w 1G", "create other", "delete w 1G")
}

func TestPromise17NoBaselineWithoutAnUpdateHandler(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) { bed.Widgets(op).OnCreate("create", returning(nil)) })
	created(b, "{spec: {size: landmark}}")
	b.Equal("the spec is in the ledger", strings.Contains(b.Widgets.Field("w", ledgerInStatus), "landmark"), false)
}

func TestPromise17SecretValuesStayOut(t *testing.T) {
	b := bed.New(t)
	secrets := b.Objects("v1", "Secret")
	register := func(op *runtime.Operator) {
		kind := handler.For[corev1.Secret](op, "v1", "Secret", handler.MaxAttempts(1))
		kind.OnUpdate("update", func(_ context.Context, r *handler.Request[corev1.Secret]) (any, error) {
			old := []byte("nil")
			if r.Old != nil {
				old = r.Old.Data["password"]
			}
			b.Calls.Add("%s %s", old, paths(r.Diff))
			return nil, nil
		}, handler.Field("data.password"))
		kind.OnUpdate("leak", func(_ context.Context, r *handler.Request[corev1.Secret]) (any, error) {
			r.Eventf("Normal", "Seen", "%s", r.Object.Data["password"])
			r.Edit(func(s *corev1.Secret) { s.StringData = map[string]string{"made": "canary-0"} })
			return nil, fmt.Errorf("cannot use canary-0 or %q: %v", r.Object.Data["password"], r.Diff)
		})
	}
	check := func(patch string) {
		secrets.Patch("s", "{stringData: "+patch+"}")
		secrets.Settle("s")
		everywhere := secrets.Field("s", "metadata") + b.Log.String() + fmt.Sprint(b.Events("s"))
		for _, form := range []string{"canary", base64.StdEncoding.EncodeToString([]byte("canary"))} {
			b.Equal(form+" has leaked", strings.Contains(everywhere, form), false)
		}
	}
	run := b.Start(register)
	secrets.Create("s", "{stringData: {password: canary-1}}")
	secrets.Settle("s")
	check("{password: canary-2}")
	b.Contains(b.AwaitEvent("s", "HandlerFailed"), "[redacted]")
	check("{other: canary-3}")
	run.Stop()
	secrets.Patch("s", "{stringData: {password: canary-4}}")
	b.Start(register)
	check("{}")
	b.Calls.Are("canary-1 data.password", "nil data.made,data.other,data.password")
}

func TestPromise17SensitivePathsLeaveAnOldLedger(t *testing.T) {
	b := bed.New(t)
	run := b.Start(createAndUpdate(b, "example.com/v1", "Widget"))
	created(b, "{spec: {color: canary}}")
	b.Contains(b.Widgets.Field("w", ledgerInStatus), "canary")
	run.Stop()
	b.Start(createAndUpdate(b, "example.com/v1", "Widget", handler.Sensitive("spec.color")))
	b.Widgets.Settle("w")
	b.Equal("the value is in the status", strings.Contains(b.Widgets.Field("w", "status"), "canary"), false)
	b.Calls.Are("create w")
}

func noise(size int) string {
	data := make([]byte, size*3/4)
	_, _ = rand.Read(data) // it never fails
	return "x" + base64.RawURLEncoding.EncodeToString(data)
}

func TestPromise17LargeObjects(t *testing.T) {
	b := bed.New(t)
	b.Widgets = b.Objects("v1", "ConfigMap")
	register := createAndUpdate(b, "v1", "ConfigMap")
	run := b.Start(register)
	created(b, "{data: {small: a, blob: "+noise(900<<10)+"}}")
	edited(b, "{data: {small: b}}")
	run.Stop()
	b.Widgets.Patch("w", "{data: {small: c}}")
	b.Start(register)
	b.Widgets.Settle("w")
	b.Calls.Are("create w", "update > data.small", "update nil> data.small")
	b.Equal("the ledger is large", len(b.Widgets.Field("w", ledgerInAnnotation)) > 4<<10, false)
}

func TestPromise17NoRoomForALedger(t *testing.T) {
	b := bed.New(t)
	b.Widgets = b.Objects("v1", "ConfigMap")
	b.Start(createAndUpdate(b, "v1", "ConfigMap"))
	created(b, "{metadata: {annotations: {blob: "+noise(256<<10-100)+"}}}")
	b.Contains(b.AwaitEvent("w", "NoRoomForLedger"), "Warning", "smaller")
	b.Calls.Are()
	b.Equal("writes", b.Widgets.Writes("w"), 0)
	edited(b, "{metadata: {annotations: {blob: "+noise(250<<10)+"}}}")
	b.Calls.Are("create w")
}

func TestPromise03MovingToAnotherVersionCallsNoHandler(t *testing.T) {
	b := bed.New(t)
	// v2 prunes a field, so the same object has another essence there.
	crd := bed.CRD("Migrant", bed.Anything)
	v2 := *crd.Spec.Versions[0].DeepCopy()
	v2.Name, v2.Storage = "v2", false
	v2.Schema.OpenAPIV3Schema.Properties["spec"] = apiextensionsv1.JSONSchemaProps{
		Type: "object", Properties: map[string]apiextensionsv1.JSONSchemaProps{"size": {Type: "string"}},
	}
	crd.Spec.Versions = append(crd.Spec.Versions, v2)
	b.Install(crd)
	inV1, inV2 := b.Objects("example.com/v1", "Migrant"), b.Objects("example.com/v2", "Migrant")
	run := b.Start(createAndUpdate(b, "example.com/v1", "Migrant"))
	for _, name := range []string{"same", "edited"} {
		inV1.Create(name, "{spec: {size: 1G, color: red}}")
		inV1.Settle(name)
	}
	run.Stop()
	inV1.Patch("edited", "{spec: {size: 2G}}")
	b.Start(createAndUpdate(b, "example.com/v2", "Migrant"))
	inV2.Settle("same")
	inV2.Settle("edited")
	inV2.Patch("same", "{spec: {size: 3G}}")
	inV2.Settle("same")
	b.Calls.Are("create same 1G", "create edited 1G", "update nil>2G spec.color,spec.size", "update 1G>3G spec.size")
}
