// Package released checks that this build makes the same digests and keys as the
// released one. testdata/frozen.txt was made by the release, and must never change.
package released

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
	"github.com/gopf-dev/gopf/test/released/subject"
)

func TestMain(m *testing.M) { bed.Main(m, sandbox.Options{}) }

const (
	namespace = "frozen"
	widgetUID = "11111111-1111-1111-1111-111111111111"
	secretUID = "22222222-2222-2222-2222-222222222222"
)

// values collects what the operator computed, by name.
type values struct {
	mu     sync.Mutex
	byName map[string]string
}

// add numbers the distinct values under one name.
func (v *values) add(name, value string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for n := 1; ; n++ {
		numbered := fmt.Sprintf("%s #%d", name, n)
		if had, taken := v.byName[numbered]; !taken || had == value {
			v.byName[numbered] = value
			return
		}
	}
}

func (v *values) lines() (lines []string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(v.byName)) {
		lines = append(lines, name+": "+v.byName[name])
	}
	return lines
}

// ledgerBody leaves out the checksum and the serial, which count writes.
func ledgerBody(text string) string {
	parts := strings.SplitN(text, " ", 5)
	if len(parts) < 5 {
		return text
	}
	return fmt.Sprintf("%s %q", parts[0], parts[4])
}

func TestDigestsAndKeysAreThoseOfTheRelease(t *testing.T) {
	b, got := bed.New(t), &values{byName: map[string]string{}}
	for _, name := range []string{namespace, namespace + "-edge"} {
		b.Must(b.Client.Create(b.Ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	}
	widgets, secrets := b.Widgets.In(namespace), b.Objects("v1", "Secret").In(namespace)
	config := withUIDs(b.Sandbox.Config,
		string(widgets.Create("w", "{metadata: {labels: {tier: gold}}, spec: {size: 1G, nested: {list: [1, 2.5, <a>]}}}").GetUID()), widgetUID,
		string(secrets.Create("s", "{metadata: {labels: {handled: 'true'}}, stringData: {a: first, b: second}}").GetUID()), secretUID)
	start := func() (stop func()) {
		op := runtime.New(subject.Name, runtime.WithConfig(config), runtime.WithNamespaces(namespace, namespace+"-edge"),
			runtime.WithLogger(funcr.New(func(_, line string) { _, _ = fmt.Fprintln(b.Log, line) }, funcr.Options{})))
		subject.Register(op, func(call subject.Call) {
			if call.IdempotencyKey != "" {
				got.add("key of "+call.Handler, call.IdempotencyKey)
			}
			b.Calls.Add("%s", call.Handler)
		})
		operator.Of(op).Now = func() time.Time { return time.UnixMilli(1_800_000_000_000) }
		ctx, cancel := context.WithCancel(b.Ctx)
		ended := make(chan error, 1)
		go func() { ended <- op.Run(ctx) }()
		stop = sync.OnceFunc(func() { cancel(); b.Must(<-ended) })
		t.Cleanup(stop)
		return stop
	}
	widgetLedger := func() string { return widgets.Field("w", `status.gopf["`+subject.Name+`"]`) }
	secretLedger := func() string { return secrets.Field("s", `metadata.annotations["`+subject.Name+`/gopf-ledger"]`) }

	stop := start()
	widgets.AwaitReady("w", "True")
	b.Calls.Await("timer", 1)
	b.Calls.Await("daemon", 1)
	b.Eventually("the Secret's ledger", func() bool { return secretLedger() != "" })
	got.add("ledger of the Widget", ledgerBody(widgetLedger()))
	got.add("ledger of the Secret", ledgerBody(secretLedger()))
	noteMarks := func(children bed.Objects, name string) {
		for _, mark := range []string{"applied", "declared-by", "parent-name"} {
			key := subject.Name + "/gopf-" + mark
			if value, marked := children.Get(name).GetAnnotations()[key]; marked {
				got.add(children.Kind.Kind+" "+name+" "+key, value)
			}
		}
	}
	for _, child := range subject.Children {
		noteMarks(b.Objects(child[0], child[1]).In(namespace), "w-"+child[2])
	}
	noteMarks(secrets.In(namespace+"-edge"), "w-distant")

	widgets.Patch("w", "spec: {size: 2G, color: red}")
	widgets.Await("w", "status.sync", "2G")
	widgets.AwaitReady("w", "False Failed")
	secrets.Patch("s", "stringData: {a: third}")
	b.Eventually("the rotation", func() bool { return strings.Contains(secretLedger(), `"changes":1`) })
	stop()
	got.add("ledger of the Widget", ledgerBody(widgetLedger()))
	got.add("ledger of the Secret", ledgerBody(secretLedger()))

	start()
	b.Calls.Await("resume", 1)
	widgets.Delete("w")
	widgets.AwaitGone("w")

	want, err := os.ReadFile("testdata/frozen.txt")
	b.Must(err)
	if diff := cmp.Diff(strings.Split(strings.TrimSpace(string(want)), "\n"), got.lines()); diff != "" {
		t.Errorf("released (-) and now (+):\n%s", diff)
	}
}

// An event's key holds its resource version, which no test can choose, so this repeats the released recipe.
func TestAnEventsKeyIsThatOfTheRelease(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnEvent("event", func(_ context.Context, r *bed.Request) (any, error) {
			b.Calls.Add("%s", r.IdempotencyKey())
			return nil, nil
		})
	})
	w := b.Widgets.Create("w", "spec: {}")
	b.Calls.Await("", 1)
	work := fmt.Sprintf("%s/%s\nevent\nADDED %s", bed.Name, w.GetUID(), w.GetResourceVersion())
	b.Calls.Are(uuid.NewSHA1(uuid.NewSHA1(uuid.NameSpaceDNS, []byte("gopf.dev")), []byte(work)).String())
}
