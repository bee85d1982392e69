package core

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/handler/external"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

const (
	lookPeriod = 5 * time.Minute
	thingsID   = `metadata.annotations["` + bed.Name + `/gopf-id-thing"]`
)

type things = map[string]bed.Thing

func managing(resource external.Resource[bed.Widget, bed.ThingState]) func(*runtime.Operator) {
	return func(op *runtime.Operator) { external.Manage(bed.Widgets(op), "thing", resource) }
}

func retryOne(objects bed.Objects, name, value string) {
	objects.Patch(name, fmt.Sprintf(`{metadata: {annotations: {%s: %q}}}`, names.Operator(bed.Name).Retry(), value))
}

// A Gadget has its ledger in an annotation, and no Ready condition.
func TestPromises21And22AThingLivesAsLongAsItsObject(t *testing.T) {
	for _, kind := range []string{"Widget", "Gadget"} {
		t.Run(kind, func(t *testing.T) {
			b := bed.New(t)
			outside, objects := b.NewOutside(), b.Objects("example.com/v1", kind)
			resource, created := outside.Resource(), bed.NewGate()
			cutShort := resource
			cutShort.Create = func(ctx context.Context, r *bed.Request) (string, error) {
				_, _ = resource.Create(ctx, r) // its reply is lost
				created.Open()
				return "", bed.NewGate().Pass(ctx)
			}
			start := func(resource external.Resource[bed.Widget, bed.ThingState]) *bed.Run {
				return b.Start(func(op *runtime.Operator) {
					external.Manage(handler.For[bed.Widget](op, "example.com/v1", kind), "thing", resource)
				})
			}
			run := start(cutShort)
			objects.Create("a", "spec: {size: s}")
			b.Must(created.Pass(b.Ctx))
			run.Kill()
			// With no tag, only the ledger can tell whose it is.
			outside.ByHand(func(all things) { all["a"] = bed.Thing{Size: "s"} })
			run = start(resource)
			objects.Await("a", "status.thing.size", "s")
			b.Contains(objects.Field("a", thingsID), ":a")

			objects.Patch("a", "spec: {size: m}")
			objects.Await("a", "status.thing.size", "m")
			objects.Settle("a")
			outside.ByHand(func(all things) { all["a"] = bed.Thing{Size: "by hand", Owner: all["a"].Owner} })
			b.Advance(lookPeriod)
			b.Calls.Await("update", 2)

			run.Stop()
			objects.Delete("a")
			start(resource)
			objects.AwaitGone("a")
			b.Calls.Are("create a", "update a", "update a", "delete a")
		})
	}
}

func TestPromise23OnlyOurOwnThingsAreChanged(t *testing.T) {
	b := bed.New(t)
	outside := b.NewOutside()
	outside.ByHand(func(all things) {
		all["stranger"], all["adopted"], all["theirs"] = bed.Thing{}, bed.Thing{}, bed.Thing{Owner: "another"}
	})
	b.Start(managing(outside.Resource()))
	for _, row := range []struct{ name, labels, ready string }{
		{"stranger", "{}", `False AlreadyExists thing: "stranger" exists, and this object did not make it`},
		{"theirs", "{adopt: 'yes'}", `False AlreadyExists thing: "theirs" exists, and it has another owner's tag`},
		{"adopted", "{adopt: 'yes'}", "True"},
		{"retained", "{retain: 'yes'}", "True"},
	} {
		b.Widgets.Create(row.name, "{metadata: {labels: "+row.labels+"}, spec: {size: s}}")
		b.Widgets.AwaitReady(row.name, row.ready)
		b.Widgets.Delete(row.name)
		b.Widgets.AwaitGone(row.name)
	}
	b.Widgets.Create("retained", "spec: {size: s}")
	b.Widgets.AwaitReady("retained", "True")
	b.Calls.Are("update adopted", "delete adopted", "create retained")
}

func TestAThingThatIsBusyOrMissingIsReported(t *testing.T) {
	b := bed.New(t)
	outside := b.NewOutside()
	b.Start(managing(outside.Resource()))
	b.Widgets.Create("a", "spec: {size: s}")
	b.Widgets.AwaitReady("a", "True")
	var saved bed.Thing
	for _, step := range []struct {
		byHand func(things)
		ready  string
	}{
		{func(all things) { saved, all["a"] = all["a"], bed.Thing{Owner: all["a"].Owner, Busy: "restoring"} }, "False Waiting thing: restoring"},
		{func(all things) { clear(all) }, `False Missing thing: "a" has vanished`},
		{func(all things) { all["a"] = saved }, "True"},
		{func(all things) { clear(all) }, "False Missing"},
	} {
		outside.ByHand(step.byHand)
		b.Eventually(step.ready, func() bool {
			b.Advance(lookPeriod)
			return strings.HasPrefix(b.Widgets.Ready("a"), step.ready)
		})
	}
	b.Calls.Are("create a")
	retryOne(b.Widgets, "a", "now")
	b.Widgets.AwaitReady("a", "True")
	b.Calls.Are("create a", "create a")
}

func TestCreateUnknownHoldsADeletionUntilTheIDIsGiven(t *testing.T) {
	b := bed.New(t)
	resource := b.NewOutside().Resource()
	create := resource.Create
	resource.Name, resource.OnlyByID = nil, true
	resource.Create = func(ctx context.Context, r *bed.Request) (string, error) {
		_, _ = create(ctx, r) // its reply is lost
		return "", errors.New("timed out")
	}
	b.Start(managing(resource))
	b.Widgets.Create("a", "{}")
	b.AwaitEvent("a", "Warning CreateUnknown thing: create: timed out")
	b.Widgets.Delete("a")
	b.Widgets.Await("a", "status.observedGeneration", "2")
	b.Widgets.AwaitReady("a", "False CreateUnknown")
	b.Widgets.Patch("a", "metadata: {annotations: {"+names.Operator(bed.Name).ResourceID("thing")+": a}}")
	b.Widgets.AwaitGone("a")
	b.Calls.Are("create a", "delete a")
}

func TestABuiltInKindCanHaveAThingWithNoState(t *testing.T) {
	b := bed.New(t)
	type request = handler.Request[corev1.ConfigMap]
	b.Start(func(op *runtime.Operator) {
		external.Manage(handler.For[corev1.ConfigMap](op, "v1", "ConfigMap"), "thing", external.Resource[corev1.ConfigMap, struct{}]{
			Observe: func(context.Context, *request, string) (*external.Found[struct{}], error) {
				if len(b.Calls.All()) != 1 {
					return nil, nil
				}
				return &external.Found[struct{}]{ID: "17"}, nil
			},
			Create: func(context.Context, *request) (string, error) { b.Calls.Add("create"); return "17", nil },
			Delete: func(context.Context, *request, *external.Found[struct{}]) error { b.Calls.Add("delete"); return nil },
		})
	})
	maps := b.Objects("v1", "ConfigMap")
	maps.Create("m", "{}")
	maps.Settle("m")
	b.Contains(maps.Field("m", thingsID), ":17")
	maps.Delete("m")
	maps.AwaitGone("m")
	b.Calls.Are("create", "delete")
	b.Equal("a warning in the log", strings.Contains(b.Log.String(), "drops status"), false)
}

// requestsAbout lists the requests that name an object of the test's.
func requestsAbout(b *bed.Bed) (all []string) {
	for _, request := range b.Proxy.Requests() {
		if strings.Contains(request.Path, "/namespaces/"+b.Namespace+"/") && !request.IsWatch() && request.Query.Get("limit") == "" {
			all = append(all, request.String())
		}
	}
	return all
}

func TestPromise24ASettledThingMakesNoRequest(t *testing.T) {
	b := bed.New(t)
	outside := b.NewOutside()
	register := func(op *runtime.Operator) {
		external.Manage(handler.For[bed.Widget](op, "settled.example.com/v1", "Vault", handler.DefineCRD()), "thing", outside.Resource(),
			handler.DependsOn(handler.NewDependency(op, "outside", outside.Check)),
			handler.Requires(handler.For[corev1.ConfigMap](op, "v1", "ConfigMap"), func(*bed.Widget) string { return "settings" }))
		operator.Of(op).Deployment.InstallCRDs = true
	}
	b.Objects("v1", "ConfigMap").Create("settings", "{}")
	run, vaults := b.Start(register).AwaitReady(), b.Objects("settled.example.com/v1", "Vault")
	vaults.Create("a", "spec: {size: s}")
	vaults.AwaitReady("a", "True")
	vaults.Settle("a")
	run.Stop()

	before, looks := requestsAbout(b), outside.Looks.Load()
	b.Start(register)
	for period := range int64(4) {
		b.AwaitCount("looks", looks+period+1, outside.Looks.Load)
		vaults.Settle("a")
		b.Advance(lookPeriod)
	}
	// The first probe of a process finds where the kind keeps its ledger.
	isProbe := func(request string) bool { return strings.Contains(request, "dryRun") }
	b.Equal("requests", slices.DeleteFunc(requestsAbout(b)[len(before):], isProbe), []string(nil))
}

var outageObjects = flag.Int("outage.objects", 12, "how many objects the outage of a dependency strikes")

func TestPromise26AnOutageCostsTwoWritesForAnObjectWithWork(t *testing.T) {
	b := bed.New(t)
	outside, all := b.NewOutside(), *outageObjects
	b.Start(func(op *runtime.Operator) {
		external.Manage(bed.Widgets(op), "thing", outside.Resource(), handler.DependsOn(handler.NewDependency(op, "postgres", outside.Check)))
	})
	each := func(count int, do func(name string)) {
		for i := range count {
			do(fmt.Sprint("w", i))
		}
	}
	each(all, func(name string) { b.Widgets.Create(name, "spec: {size: s}") })
	writes := map[string]int{}
	each(all, func(name string) {
		b.Widgets.Settle(name)
		writes[name] = b.Widgets.Writes(name)
	})
	logged, edited := len(b.Log.String()), all*2/3

	outside.Down.Store(true)
	each(edited, func(name string) {
		b.Widgets.Patch(name, "spec: {size: l}")
		writes[name] += 2
	})
	each(edited, func(name string) {
		b.Widgets.AwaitReady(name, "False Waiting thing: waits for postgres, which is down")
	})
	looks := outside.Looks.Load()
	b.Advance(2 * lookPeriod)
	b.Equal("an object with no work", b.Widgets.Ready(fmt.Sprint("w", all-1)), "True Succeeded")
	b.Equal("looks while it is down", outside.Looks.Load(), looks)

	outside.Down.Store(false)
	back := time.Now()
	b.Calls.Await("update", edited)
	b.AwaitCount("looks", looks+int64(all+edited), outside.Looks.Load)
	each(all, b.Widgets.Settle)
	t.Logf("%d objects, %d of them edited, caught up in %v", all, edited, time.Since(back))
	each(all, func(name string) {
		b.Equal("writes to "+name, b.Widgets.Writes(name), writes[name])
		b.Equal("Ready of "+name, b.Widgets.Ready(name), "True Succeeded")
	})
	log := b.Log.String()[logged:]
	b.Equal("lines on the outage", []int{strings.Count(log, "Dependency is down"), strings.Count(log, "Dependency is back"), strings.Count(log, "ERROR")}, []int{1, 1, 1})
}

func TestAStandbysTriggerReachesTheLeader(t *testing.T) {
	b := bed.New(t)
	outside := b.NewOutside()
	var widgets *handler.Kind[bed.Widget]
	register := func(op *runtime.Operator) {
		widgets = bed.Widgets(op)
		external.Manage(widgets, "thing", outside.Resource())
		widgets.OnUpdate("edited", b.Calls.Note("edited"))
		operator.Of(op).LeaderElect, operator.Of(op).LeaseNamespace = true, b.Namespace
	}
	b.Start(register)
	b.Widgets.Create("a", "spec: {size: s}")
	b.Widgets.AwaitReady("a", "True")
	b.Start(register).AwaitReady()

	outside.ByHand(func(all things) { all["a"] = bed.Thing{Owner: all["a"].Owner} })
	b.Must(widgets.Trigger(b.Ctx, b.Namespace, "absent"))
	b.Must(widgets.Trigger(b.Ctx, b.Namespace, "a"))
	b.Calls.Await("update", 1)
	b.Contains(b.Widgets.Field("a", "metadata.annotations"), names.Operator(bed.Name).Trigger())
	b.Widgets.Patch("a", "spec: {size: m}")
	b.Calls.Await("edited", 1)
	b.Calls.Are("create a", "update a", "update a", "edited a m")
	b.Contains(fmt.Sprint(widgets.Trigger(b.Ctx, b.Namespace, "a/status")), "no object can have that name")
	b.Contains(fmt.Sprint(widgets.Trigger(b.Ctx, "elsewhere", "a")), `does not serve namespace "elsewhere"`)
}
