//go:build !quick

package operatortest_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/handler/external"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/runtime/operatortest"
)

type disk struct{ Size, Owner string }

// cloud keeps disks by namespace. A disk's id is "disk", and a second one is a duplicate.
type cloud struct {
	mu    sync.Mutex
	disks map[string][]disk
}

func (c *cloud) edit(namespace string, change func([]disk) []disk) []disk {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.disks == nil {
		c.disks = map[string][]disk{}
	}
	c.disks[namespace] = change(c.disks[namespace])
	return slices.Clone(c.disks[namespace])
}

func (c *cloud) snapshot(e *operatortest.Env) any { return c.edit(e.Namespace, slices.Clip) }

func (c *cloud) resource() external.Resource[Database, string] {
	type found = external.Found[string]
	return external.Resource[Database, string]{
		Observe: func(_ context.Context, r *request, _ string) (*found, error) {
			all := c.edit(r.Object.Namespace, slices.Clip)
			if len(all) == 0 {
				return nil, nil
			}
			seen := &found{ID: "disk", Owner: all[0].Owner, State: all[0].Size}
			if seen.State != r.Object.Spec.Size {
				seen.Drift = []string{"size"}
			}
			return seen, nil
		},
		Create: func(_ context.Context, r *request) (string, error) {
			c.edit(r.Object.Namespace, func(all []disk) []disk { return append(all, disk{r.Object.Spec.Size, external.Owner(r)}) })
			return "disk", nil
		},
		Update: func(_ context.Context, r *request, _ *found) error {
			c.edit(r.Object.Namespace, func(all []disk) []disk { all[0].Size = r.Object.Spec.Size; return all })
			return nil
		},
		Delete: func(_ context.Context, r *request, _ *found) error {
			c.edit(r.Object.Namespace, func(all []disk) []disk { return all[1:] })
			return nil
		},
	}
}

func managing(resource external.Resource[Database, string]) func() *runtime.Operator {
	return operatorWith("Database", func(dbs *handler.Kind[Database]) { external.Manage(dbs, "disk", resource) })
}

// crashOnly makes the runs whose faults strike a change outside, and maps their names to their failures.
func crashOnly(t *testing.T, names []string, resource external.Resource[Database, string], c *cloud, scenario func(*operatortest.Env)) map[string]string {
	var mu sync.Mutex
	outcomes := map[string]string{}
	operatortest.CrashWith(t, func(name string, run func(testing.TB)) bool {
		if slices.Contains(names, name) {
			failure := failureOf(t, run)
			mu.Lock()
			defer mu.Unlock()
			outcomes[name] = failure
		}
		return true
	}, managing(resource), scenario, []operatortest.CrashOption{operatortest.Outside(c.snapshot)})
	wantEqual(t, "the runs", slices.Sorted(maps.Keys(outcomes)), slices.Sorted(slices.Values(names)))
	return outcomes
}

func faultsAt(actions ...string) (names []string) {
	for _, action := range actions {
		for _, fault := range []string{"killed before ", "killed after ", "lost reply to "} {
			names = append(names, fault+action+" of disk for Database:orders")
		}
	}
	return names
}

func TestCrashStrikesEachChangeOutside(t *testing.T) {
	t.Parallel()
	c := &cloud{}
	outcomes := crashOnly(t, faultsAt("Create", "Update", "Delete"), c.resource(), c, func(e *operatortest.Env) {
		db := e.ApplyYAML(orders)[0]
		db.Await("status.disk", "1G")
		if skipped := time.Until(e.Now()); len(e.Calls()) > 3 && skipped < 10*time.Second {
			e.T.Errorf("the clock has skipped only %v of the wait for the disk to show", skipped)
		}
		db.Patch("spec: {size: 2G}")
		db.Await("status.disk", "2G")
		db.Delete()
		e.Settle()
	})
	for name, failure := range outcomes {
		wantEqual(t, name, failure, "")
	}
}

func TestCrashResolvesCreateUnknown(t *testing.T) {
	t.Parallel()
	c := &cloud{}
	resource := c.resource()
	resource.OnlyByID = true
	for name, failure := range crashOnly(t, faultsAt("Create"), resource, c, func(e *operatortest.Env) { e.ApplyYAML(orders); e.Settle() }) {
		wantEqual(t, name, failure, "")
	}
}

func TestCrashCatchesAResourceThatNeedsOnlyByID(t *testing.T) {
	t.Parallel()
	c := &cloud{}
	resource := c.resource()
	observe := resource.Observe
	resource.Observe = func(ctx context.Context, r *request, id string) (*external.Found[string], error) {
		if id == "" {
			return nil, nil
		}
		return observe(ctx, r, id)
	}
	for name, failure := range crashOnly(t, faultsAt("Create"), resource, c, func(e *operatortest.Env) { e.ApplyYAML(orders); e.Settle() }) {
		if name == faultsAt("Create")[0] {
			wantEqual(t, name, failure, "")
		} else {
			wantText(t, failure, `outside: 1.Owner is "<owner>", want absent`)
		}
	}
}

func TestSettleAcceptsWhatRightlyWaits(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	down.Store(true)
	c := &cloud{}
	e := operatortest.Start(t, func() *runtime.Operator {
		op := runtime.New("databases.example.com")
		dbs := handler.For[Database](op, "example.com/v1", "Database")
		external.Manage(dbs, "disk", c.resource(),
			handler.Requires(handler.For[corev1.Secret](op, "v1", "Secret"), func(*Database) string { return "login" }),
			handler.DependsOn(handler.NewDependency(op, "cloud", func(context.Context) error {
				return map[bool]error{true: errors.New("unreachable")}[down.Load()]
			})))
		dbs.OnSync("approve", func(_ context.Context, r *request) (any, error) {
			if r.Now().Before(r.Object.CreationTimestamp.Add(3 * time.Hour)) {
				return nil, handler.Wait(time.Hour, "for three hours")
			}
			if r.Object.Labels["approved"] == "" {
				return nil, handler.Wait(time.Hour, "for approval")
			}
			return nil, nil
		}, handler.After("disk"))
		return op
	})
	delayEvents, db := e.SlowWatches(), e.ApplyYAML(orders)[0]
	for _, step := range []struct {
		do      func()
		message string
	}{
		{func() {}, "disk: waits for Secret " + e.Namespace + "/login, which does not exist"},
		{func() { delayEvents(); e.Apply(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "login"}}) }, "disk: waits for cloud, which is down"},
		{func() { down.Store(false) }, "approve: for approval"},
		{func() { db.Patch("metadata: {labels: {approved: 'yes'}}") }, ""},
		{func() { c.edit(e.Namespace, func([]disk) []disk { return nil }); e.Advance(time.Hour) },
			`disk: "disk" has vanished: put it back, or run retry Database/orders to make a new one`},
	} {
		step.do()
		e.Settle()
		wantEqual(t, "Ready", db.Condition("Ready").Message, step.message)
	}
}

func TestSettleWaitsForNewsThatIsOnItsWay(t *testing.T) {
	t.Parallel()
	e := operatortest.Start(t, operatorWith("Database", func(dbs *handler.Kind[Database]) {
		dbs.OnSync("copy", func(ctx context.Context, r *request) (any, error) {
			followed := &corev1.ServiceAccount{}
			if err := r.Client.Get(ctx, client.ObjectKey{Namespace: r.Object.Namespace, Name: "followed"}, followed); err != nil {
				return nil, err
			}
			secrets, err := handler.Related[corev1.Secret](r, "v1", "Secret").List(r.Object.Namespace, nil)
			r.Declare(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "child"}, Data: map[string]string{"a": "declared"}})
			return []int{len(secrets), len(followed.Labels)}, errors.Join(err, r.Follow(followed))
		}, handler.Owns("v1", "ConfigMap"), handler.Watches("v1", "Secret"))
	}))
	delayEvents := e.SlowWatches()
	followed := e.Apply(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "followed"}})
	db, child := e.ApplyYAML(orders)[0], e.Object("v1", "ConfigMap", "child")
	e.Settle()
	for _, step := range []struct {
		do   func()
		want string
	}{
		{func() { child.Patch("data: {a: edited}") }, "[0,0] declared"},
		{child.Delete, "[0,0] declared"},
		{func() { e.Apply(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "related"}}) }, "[1,0] declared"},
		{func() { followed.Patch("metadata: {labels: {a: b}}") }, "[1,1] declared"},
	} {
		delayEvents()
		step.do()
		e.Settle()
		wantEqual(t, "the result and the child", db.Field("status.copy")+" "+child.Field("data.a"), step.want)
	}
}
