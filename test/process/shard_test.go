package process

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/kube/lease"
	"github.com/gopf-dev/gopf/internal/kube/shard"
	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/internal/testenv/faultproxy"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// joinShards starts a sharded replica in this process, behind a proxy of its own.
func joinShards(b *bed.Bed, duration time.Duration, register func(*runtime.Operator)) (*bed.Run, *faultproxy.Proxy) {
	b.UseIdentity(bed.Sandbox.Config)
	return b.Start(register, runtime.WithLeaderElection(b.Namespace), runtime.WithSharding(), runtime.WithLeaseDuration(duration),
		runtime.WithGracePeriod(19*time.Second)).AwaitReady(), b.Proxy
}

// awaitShares waits until the members, oldest first, have these numbers of shares.
func awaitShares(b *bed.Bed, want ...int) (table *shard.Table) {
	b.T.Helper()
	b.Eventually(fmt.Sprint("the shares to be ", want), func() bool {
		var found coordinationv1.Lease
		b.Must(client.IgnoreNotFound(b.Client.Get(b.Ctx, client.ObjectKey{Namespace: b.Namespace, Name: bed.Name}, &found)))
		table = lease.TableOf(&found)
		return table != nil && slices.EqualFunc(table.Members, want, func(m shard.Member, n int) bool { return m.Shares.Len() == n })
	})
	return table
}

// fleet is replicas whose daemons show who has each object.
type fleet struct {
	*bed.Bed
	indexed bool
	// owners holds the replica whose daemon runs, by the object's name.
	owners sync.Map
	kinds  map[int]*handler.Kind[bed.Widget]
	index  *handler.Index[string, string]
}

func (f *fleet) replica(id int) func(*runtime.Operator) {
	return func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		if f.kinds[id] = widgets; f.indexed {
			f.index = handler.NewIndex(widgets, func(w *bed.Widget) map[string]string { return map[string]string{"all": w.Name} })
		}
		widgets.OnCreate("create", f.Calls.Note("create"))
		widgets.OnDelete("delete", f.Calls.Note("delete"))
		widgets.OnSync("sync", func(_ context.Context, r *bed.Request) (any, error) {
			f.Calls.Add("sync %s by %d", r.Object.Name, id)
			r.Declare(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: r.Object.Name}, Data: map[string]string{"a": "b"}})
			return nil, nil
		}, handler.Owns("v1", "ConfigMap"))
		widgets.Daemon("own", func(ctx context.Context, r *bed.Request) (any, error) {
			if other, taken := f.owners.LoadOrStore(r.Object.Name, id); taken {
				f.T.Errorf("replicas %d and %d both have %s", id, other, r.Object.Name)
			}
			<-ctx.Done()
			f.owners.Delete(r.Object.Name)
			return nil, ctx.Err()
		}, handler.After("sync"))
		op.OnLead("lead", func(ctx context.Context) error {
			f.Calls.Add("lead %d", id)
			<-ctx.Done()
			return nil
		})
	}
}

const fleetObjects = 30

// settles waits until each object's daemon runs in the replica that the Lease names.
func (f *fleet) settles(ids []int, shares ...int) {
	f.T.Helper()
	table := awaitShares(f.Bed, shares...)
	for i := range fleetObjects {
		name := fmt.Sprint("w", i)
		owner := ids[slices.Index(table.Members, *table.Owner(f.Widgets.Get(name).GetUID()))]
		f.Eventually(fmt.Sprint(name, " to be in replica ", owner), func() bool { got, _ := f.owners.Load(name); return got == owner })
	}
}

func TestPromise27ObjectsMoveWithNoCallRepeatedAndNoChildRewritten(t *testing.T) {
	for name, indexed := range map[string]bool{"cached by share": false, "cached whole": true} {
		t.Run(name, func(t *testing.T) {
			b := bed.New(t)
			f, children := &fleet{Bed: b, indexed: indexed, kinds: map[int]*handler.Kind[bed.Widget]{}}, b.Objects("v1", "ConfigMap")
			for i := range fleetObjects {
				b.Widgets.Create(fmt.Sprint("w", i), "spec: {}")
			}
			first, _ := joinShards(b, longLease, f.replica(0))
			joinShards(b, longLease, f.replica(1))
			f.settles([]int{0, 1}, 128, 128)
			_, third := joinShards(b, longLease, f.replica(2))
			f.settles([]int{0, 1, 2}, 86, 85, 85)
			if indexed {
				b.Equal("objects in one replica's index", len(f.index.Get("all")), fleetObjects)
			}
			first.Stop()
			f.settles([]int{1, 2}, 128, 128)
			b.Calls.Await("lead", 2)
			b.Equal("leaders", b.Calls.With("lead"), []string{"lead 0", "lead 1"})
			b.Equal("create calls", len(b.Calls.With("create")), fleetObjects)
			for _, r := range third.Requests() {
				if r.IsWrite() && strings.Contains(r.Path, b.Namespace) && !strings.Contains(r.Path, "/leases") {
					t.Errorf("the last replica to come has sent %s", r)
				}
			}

			for i := range fleetObjects {
				name := fmt.Sprint("w", i)
				owner, _ := f.owners.Load(name)
				before := len(b.Calls.With("sync " + name + " "))
				b.Must(f.kinds[3-owner.(int)].Trigger(b.Ctx, b.Namespace, name))
				children.Patch(name, "data: {a: changed}")
				b.Calls.Await("sync "+name+" ", before+1)
			}
			for i := range fleetObjects {
				name := fmt.Sprint("w", i)
				children.Await(name, "data.a", "b")
				b.Eventually("the trigger to be passed on", func() bool { return b.Widgets.Field(name, `metadata.annotations["`+bed.Name+`/gopf-trigger"]`) != "" })
				b.Widgets.Delete(name)
			}
			for i := range fleetObjects {
				b.Widgets.AwaitGone(fmt.Sprint("w", i))
			}
			b.Equal("delete calls", len(b.Calls.With("delete")), fleetObjects)
		})
	}
}

func TestPromise27AShareGoesOnlyOnceItsOutcomesAreStored(t *testing.T) {
	b := bed.New(t)
	gate := bed.NewGate()
	b.Widgets.Create("a", "spec: {}")
	old, _ := joinShards(b, longLease, func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("make", func(ctx context.Context, _ *bed.Request) (any, error) {
			b.Calls.Add("old starts")
			return nil, gate.Pass(ctx)
		})
	})
	b.Calls.Await("old starts", 1)
	joinShards(b, longLease, func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("make", b.Calls.Note("new makes"))
		bed.Widgets(op).OnResume("resume", b.Calls.Note("new resumes"))
	})
	old.Interrupt()
	awaitShares(b, 1, 255)
	gate.Open()
	b.Must(old.Wait())
	b.Calls.Await("new", 1)
	b.Calls.Are("old starts", "new resumes a")
}

func TestPromise27ACutOffReplicaIsCancelledBeforeItsSharesAreTaken(t *testing.T) {
	b := bed.New(t)
	b.Widgets.Create("a", "spec: {}")
	cutOff, proxy := joinShards(b, shortLease, func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("make", func(ctx context.Context, _ *bed.Request) (any, error) {
			b.Calls.Add("first starts")
			<-ctx.Done()
			b.Calls.Add("first is cancelled")
			return nil, ctx.Err()
		})
	})
	b.Calls.Await("first starts", 1)
	joinShards(b, longLease, func(op *runtime.Operator) { bed.Widgets(op).OnCreate("make", b.Calls.Note("second")) })
	awaitShares(b, 128, 128) // the busy share stays
	proxy.Blackhole()
	b.Widgets.AwaitReady("a", "True")
	b.Calls.Are("first starts", "first is cancelled", "second a")
	b.Contains(cutOff.Wait().Error(), "lost the lease "+b.Namespace+"/"+bed.Name)
}

func TestAReplicaThatMayNotPatchTheLeaseIsUnreadyBesideALeader(t *testing.T) {
	b := bed.New(t)
	register := func(op *runtime.Operator) { bed.Widgets(op).OnCreate("make", b.Calls.Note("make")) }
	elect(b, longLease, register)
	b.Eventually("a leader", func() bool { return holder(b) != "" })
	grant := restrict(b)
	grant("example.com", []string{"widgets", "widgets/status"}, "*")
	grant("coordination.k8s.io", []string{"leases"}, "get", "create", "update")
	b.Start(register, runtime.WithLeaderElection(b.Namespace), runtime.WithSharding(), runtime.WithHealthAddress(anyPort))
	awaitReply(b, "health", "/readyz", "503", "no permission to patch the Lease")
	grant("coordination.k8s.io", []string{"leases"}, "patch")
	awaitReply(b, "health", "/readyz", "200 ok")
}

func TestATriggerJustBeforeAStopReachesTheOwner(t *testing.T) {
	b := bed.New(t)
	var widgets *handler.Kind[bed.Widget]
	register := func(op *runtime.Operator) {
		widgets = bed.Widgets(op)
		widgets.OnSync("sync", b.Calls.Note("sync"))
	}
	elect(b, longLease, register)
	b.Widgets.Create("a", "spec: {}")
	b.Widgets.AwaitReady("a", "True")
	other, _ := joinShards(b, longLease, register)
	b.Must(widgets.Trigger(b.Ctx, b.Namespace, "a"))
	other.Stop()
	b.Calls.Await("sync", 2)
}

func TestRelatedObjectsAreWholeThoughTheyAreOtherReplicasChildren(t *testing.T) {
	b := bed.New(t)
	const parentLabel = bed.Name + "/gopf-parent"
	for i := range fleetObjects {
		b.Objects("v1", "ConfigMap").Create(fmt.Sprint("c", i), fmt.Sprintf("metadata: {labels: {%s: parent-%d-uid}}", parentLabel, i))
	}
	register := func(op *runtime.Operator) {
		bed.Widgets(op).OnSync("count", func(_ context.Context, r *bed.Request) (any, error) {
			found, err := handler.Related[corev1.ConfigMap](r, "v1", "ConfigMap").List(b.Namespace, labels.Everything())
			return len(found), err
		}, handler.Watches("v1", "ConfigMap", handler.OnlyLabeled(parentLabel)))
	}
	joinShards(b, longLease, register)
	joinShards(b, longLease, register)
	awaitShares(b, 128, 128)
	b.Widgets.Create("a", "spec: {}")
	b.Widgets.Await("a", "status.count", fmt.Sprint(fleetObjects))
}

func TestShardingIsRefusedWhereItCannotHold(t *testing.T) {
	noop := func(context.Context, *bed.Request) (any, error) { return nil, nil }
	for want, register := range map[string]func(*runtime.Operator){
		"remove TakeTurns": func(op *runtime.Operator) {
			bed.Widgets(op).OnCreate("make", noop, handler.TakeTurns(func(*bed.Widget) string { return "one" }))
		},
		"no handlers of single objects": func(op *runtime.Operator) { op.OnLead("lead", func(context.Context) error { return nil }) },
	} {
		op := runtime.New(bed.Name, runtime.WithSharding())
		if register(op); !strings.Contains(fmt.Sprint(operator.Of(op).Validate()), want) {
			t.Errorf("%v lacks %q", operator.Of(op).Validate(), want)
		}
	}
}
