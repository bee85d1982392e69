package core

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

const theirCondition = `{"extra":"kept","lastTransitionTime":"2020-01-01T00:00:00Z","status":"True","type":"Theirs"}`

func TestPromise14ResultsReplaceWholeAndDisturbNothing(t *testing.T) {
	b := bed.New(t)
	keyed := func(_ context.Context, r *bed.Request) (any, error) {
		if r.Object.Spec.Size == "none" {
			return (*struct{})(nil), nil
		}
		return map[string]any{"disk": map[string]any{r.Object.Spec.Size: int64(1) << 60}}, nil
	}
	b.Widgets.Create("w", "{spec: {size: a}}")
	b.Widgets.PatchStatus("w", "{theirs: 1, conditions: ["+theirCondition+"]}")
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnField("own", "spec.size", keyed)
		widgets.OnField("root", "spec.size", keyed, handler.ResultAt("status"))
		widgets.OnField("deep", "spec.size", keyed, handler.ResultAt(`status.a["b.c"]`))
	})
	b.Widgets.Settle("w")
	edited(b, "{spec: {size: b}}")
	edited(b, "{spec: {size: none}}")
	for _, path := range []string{"status.own.disk", "status.disk", `status.a["b.c"].disk`} {
		b.Equal(path, b.Widgets.Field("w", path), `{"b":1152921504606846976}`)
	}
	b.Equal("their field", b.Widgets.Field("w", "status.theirs"), "1")
	b.Contains(b.Widgets.Field("w", "status.conditions"), theirCondition)
}

func TestPromise14LaterHandlersSeeEarlierOnesWork(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("first", func(_ context.Context, r *bed.Request) (any, error) {
			r.Object.Spec.Size = "not stored"
			r.Edit(func(w *bed.Widget) { w.Spec.Color = "red" })
			b.Calls.Add("%s", r.Object.Spec.Color)
			return "result", nil
		})
		bed.Widgets(op).OnCreate("second", func(_ context.Context, r *bed.Request) (any, error) {
			b.Calls.Add("%v %s %s", r.Object.Status["first"], r.Object.Spec.Color, r.Object.Spec.Size)
			return nil, nil
		})
	})
	created(b, "{spec: {size: 1G}}")
	b.Calls.Are("red", "result red 1G")
}

func TestPromise14EditsAndConditionsAreWrittenHoweverTheCallEnds(t *testing.T) {
	b := bed.New(t)
	beforeFirstWrite(b, "/w", func() { b.Widgets.Patch("w", "{spec: {count: 10}}") })
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("create", func(_ context.Context, r *bed.Request) (any, error) {
			if r.Attempt == 1 {
				r.Edit(func(w *bed.Widget) {
					w.Spec.Count++
					w.Labels = map[string]string{"edited": "yes"}
					r.SetCondition(metav1.Condition{Type: "Backed", Status: metav1.ConditionFalse, Reason: "NoDisk"})
				})
			}
			panic("after the edit")
		}, hourly)
	})
	b.Widgets.Create("w", "{spec: {count: 1, unknown: {deep: [1]}}}")
	b.Widgets.AwaitReady("w", "False Retrying")
	b.Equal("spec", b.Widgets.Field("w", "spec"), `{"count":11,"unknown":{"deep":[1]}}`)
	b.Equal("label", b.Widgets.Field("w", "metadata.labels.edited"), "yes")
	b.Contains(b.Widgets.Field("w", "status.conditions"), `"reason":"NoDisk"`)
}

func TestPromise14SpecIsWrittenBeforeTheSuccess(t *testing.T) {
	b := bed.New(t)
	beforeFirstWrite(b, "/w/status", func() { b.Calls.Add("color %s", b.Widgets.Field("w", "spec.color")) })
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("create", func(_ context.Context, r *bed.Request) (any, error) {
			r.Edit(func(w *bed.Widget) { w.Spec.Color = "red" })
			return nil, nil
		})
	})
	created(b, "{spec: {}}")
	b.Calls.Are("color red")
}

func TestPromise14UnknownFieldsInLists(t *testing.T) {
	type user struct {
		Name string `json:"name"`
	}
	type team struct {
		metav1.ObjectMeta `json:"metadata"`
		Spec              struct {
			Users []user `json:"users"`
		} `json:"spec"`
	}
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		teams := handler.For[team](op, "example.com/v1", "Widget", handler.MaxAttempts(1))
		teams.OnCreate("append", func(_ context.Context, r *handler.Request[team]) (any, error) {
			r.Edit(func(t *team) { t.Spec.Users = append(t.Spec.Users, user{"b"}) })
			return nil, nil
		})
		teams.OnCreate("rename", func(_ context.Context, r *handler.Request[team]) (any, error) {
			r.Edit(func(t *team) { t.Spec.Users[0].Name = "c" })
			return "done", nil
		})
	})
	created(b, "{spec: {users: [{name: a, role: admin}]}}")
	b.Equal("users", b.Widgets.Field("w", "spec.users"), `[{"name":"c","role":"admin"},{"name":"b"}]`)
	b.Equal("result", b.Widgets.Field("w", "status.rename"), "done")
}

func TestPromise14ApplyAndEnsureRefuseAStrangersObject(t *testing.T) {
	b := bed.New(t)
	maps := b.Objects("v1", "ConfigMap")
	maps.Create("theirs", "{data: {v: theirs}}")
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("create", func(ctx context.Context, r *bed.Request) (any, error) {
			child := func(name, value string) *corev1.ConfigMap {
				return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"v": value}}
			}
			second := child("ensured", "second")
			for _, err := range []error{
				r.Apply(ctx, child("applied", "first")), r.Apply(ctx, child("applied", "second")),
				r.Ensure(ctx, child("ensured", "first")), r.Ensure(ctx, second),
				r.Apply(ctx, child("theirs", "ours")), r.Ensure(ctx, child("theirs", "ours")),
			} {
				b.Calls.Add("%v", err != nil)
			}
			return second.Data["v"], nil
		})
	})
	created(b, "{spec: {}}")
	b.Calls.Are("false", "false", "false", "false", "true", "true")
	b.Equal("values", []string{maps.Field("applied", "data.v"), b.Widgets.Field("w", "status.create"), maps.Field("theirs", "data.v")}, []string{"second", "first", "theirs"})
	b.Equal("owner", maps.Get("applied").GetOwnerReferences()[0].UID, b.Widgets.Get("w").GetUID())
}

func TestPlainStructsWorkWithTheClient(t *testing.T) {
	b := bed.New(t)
	gadgets := b.Objects("example.com/v1", "Gadget")
	gadgets.Create("g", "{spec: {size: 1G, unknown: kept}}")
	b.Start(func(op *runtime.Operator) {
		kind := handler.For[bed.Widget](op, "example.com/v1", "Gadget")
		bed.Widgets(op).OnCreate("create", func(ctx context.Context, r *bed.Request) (any, error) {
			var gadget bed.Widget
			if err := r.Client.Get(ctx, client.ObjectKey{Namespace: b.Namespace, Name: "g"}, kind.Object(&gadget)); err != nil {
				return nil, err
			}
			gadget.Spec.Size += "+"
			if err := r.Client.Update(ctx, kind.Object(&gadget)); err != nil {
				return nil, err
			}
			again, err := kind.Get(ctx, b.Namespace, "g")
			if err != nil {
				return nil, err
			}
			return again.Spec.Size, nil
		})
	})
	created(b, "{spec: {}}")
	b.Equal("result", b.Widgets.Field("w", "status.create"), "1G+")
	b.Equal("spec", gadgets.Field("g", "spec"), `{"size":"1G+","unknown":"kept"}`)
	for _, request := range b.Proxy.Requests() {
		b.Equal("a hidden informer: "+request.String(), strings.HasSuffix(request.Path, "/gadgets"), false)
	}
}

func TestPromise15WithoutAFinalizerCreationIsOneWrite(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		for _, id := range []string{"a", "b", "c"} {
			bed.Widgets(op).OnCreate(id, returning(id))
		}
	})
	created(b, "{spec: {}}")
	b.Equal("writes", b.Widgets.Writes("w"), 1)
	edited(b, "{spec: {size: 2G}}")
	b.Equal("observedGeneration", b.Widgets.Field("w", "status.observedGeneration"), "2")
}

func TestPromise15ReadyIsLeftToWhoeverSetIt(t *testing.T) {
	b := bed.New(t)
	b.Widgets.Create("theirs", "{spec: {}}")
	b.Widgets.PatchStatus("theirs", `{conditions: [{type: Ready, status: "False", reason: Progressing, message: theirs}]}`)
	register := func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("create", func(_ context.Context, r *bed.Request) (any, error) {
			if r.Object.Name == "w" {
				r.SetCondition(metav1.Condition{Type: "Ready", Status: metav1.ConditionUnknown, Reason: "Warming"})
			}
			return nil, nil
		})
		bed.Widgets(op).OnUpdate("update", unless(new(atomic.Bool), returning(nil)), handler.MaxAttempts(1))
	}
	run := b.Start(register)
	created(b, "{spec: {}}")
	b.Widgets.Settle("theirs")
	run.Stop()
	b.Start(register)
	edited(b, "{spec: {size: 2G}}")
	b.Widgets.Settle("theirs")
	b.Equal("a handler's Ready", b.Widgets.Ready("w"), "Unknown Warming")
	b.Equal("another controller's Ready", b.Widgets.Ready("theirs"), "False Progressing theirs")
}

func TestResultsThatCannotBeStoredFailOnlyTheirHandler(t *testing.T) {
	b := bed.New(t)
	b.Install(bed.CRD("Form", `{type: object, x-kubernetes-preserve-unknown-fields: true, properties: {rejected: {type: integer}, rejectedToo: {type: integer}}}`))
	b.Widgets = b.Objects("example.com/v1", "Form")
	results := map[string]any{"good": "done", "unencodable": func() {}, "huge": strings.Repeat("x", 1<<20), "rejected": "text", "rejectedToo": "text"}
	register := func(op *runtime.Operator) {
		for id, result := range results {
			handler.For[bed.Widget](op, "example.com/v1", "Form").OnCreate(id, func(context.Context, *bed.Request) (any, error) {
				b.Calls.Add("%s", id)
				return result, nil
			})
		}
	}
	run := b.Start(register)
	created(b, "{spec: {}}")
	b.AwaitEvent("w", "unencodable: its result cannot be stored: it is not JSON")
	b.AwaitEvent("w", "huge: its result cannot be stored: it is 1048578 bytes")
	b.Contains(b.AwaitEvent("w", "rejected: its result"), "must be of type integer")
	b.Contains(b.AwaitEvent("w", "rejectedToo: its result"), "must be of type integer")
	run.Stop()
	b.Start(register)
	b.Widgets.Settle("w")
	b.Equal("calls", len(b.Calls.All()), len(results))
	b.Equal("the good result", b.Widgets.Field("w", "status.good"), "done")
	b.Contains(b.Widgets.Ready("w"), "False Failed")
	edited(b, "{spec: {size: 2G}}")
	b.Equal("calls of the good handler and of a rejected one", []int{len(b.Calls.With("good")), len(b.Calls.With("rejectedToo"))}, []int{1, 2})
}
