package watch

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/testenv/faultproxy"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// witness is an operator that lives through a restore.
type witness struct {
	*bed.Bed
	// waits is set if its requests wait through the restore, as behind a load balancer, and none fails.
	waits bool
	// overtaken is set if the server has passed its old version by the time that the operator is back.
	overtaken bool

	run                             *bed.Run
	gadgets, parents, maps, secrets bed.Objects
	reconnect                       func()
	followed                        atomic.Value
	callsBefore                     int
}

const (
	selected   = "metadata: {labels: {managed: 'yes'}}"
	unselected = "metadata: {labels: {managed: null}}"
	pausedKey  = bed.Name + "/gopf-paused"
)

// It restarts the server, so it is not parallel. One restore serves every case.
func TestARestoreIsNoticedAndTakenAsItIs(t *testing.T) {
	b := bed.Serial(t)
	b.Install(bed.CRD("Parent", bed.Anything))
	witnesses := []*witness{{}, {waits: true}, {overtaken: true}, {waits: true, overtaken: true}}
	all := func(step func(*witness)) {
		for _, w := range witnesses {
			step(w)
		}
	}
	writes := 0
	write := func() int {
		writes++
		version, err := strconv.Atoi(b.Objects("v1", "ConfigMap").Create(fmt.Sprint("filler-", writes), "{}").GetResourceVersion())
		b.Must(err)
		return version
	}

	all(func(w *witness) { w.start(bed.On(t, b.Sandbox)) })
	b.Must(b.Sandbox.BackUpEtcd(b.Ctx))
	for range 200 {
		write()
	}
	firstLost := write()
	all((*witness).makeHistory)
	lastLost := write()

	all((*witness).disconnect)
	disconnected := time.Now()
	b.Must(b.Sandbox.RestoreEtcd(b.Ctx))
	b.Install(bed.CRD("Parent", bed.Anything)) // which waits until it is served
	all((*witness).changeInTheGap)
	comeBack := func(some []*witness) {
		for _, w := range some {
			b.Equal("the server is behind", write() < firstLost, !w.overtaken)
			w.reconnect()
		}
		for _, w := range some {
			t.Logf("in %s: requests wait: %t, overtaken: %t", w.Namespace, w.waits, w.overtaken)
			w.check()
		}
	}
	comeBack(witnesses[:2])
	b.Eventually("the server to catch up", func() bool {
		for range 20 {
			write()
		}
		return write() > lastLost && time.Since(disconnected) > 5*time.Second // no real restore is over sooner
	})
	comeBack(witnesses[2:])
}

func (w *witness) register(op *runtime.Operator) {
	for _, kind := range []*handler.Kind[bed.Widget]{bed.Widgets(op), handler.For[bed.Widget](op, "example.com/v1", "Gadget", handler.Selector("managed"))} {
		kind.OnCreate("create", w.Calls.Note("create"))
		kind.OnUpdate("update", func(_ context.Context, r *bed.Request) (any, error) {
			w.Calls.Add("update %s %s>%s", r.Object.Name, r.Old.Spec.Size, r.Object.Spec.Size)
			return r.Object.Spec.Size, nil
		}, handler.Field("spec.size"))
		kind.OnDelete("delete", w.Calls.Note("delete"))
	}
	// No parent is written to after the backup, so only the other watches can show the restore.
	handler.For[bed.Widget](op, "example.com/v1", "Parent").OnSync("sync", func(ctx context.Context, r *bed.Request) (_ any, err error) {
		source := &corev1.Secret{}
		switch r.Object.Name {
		case "reader":
			source, err = handler.Related[corev1.Secret](r, "v1", "Secret").Get(w.Namespace, "source")
		case "follower":
			if err = r.Client.Get(ctx, client.ObjectKey{Namespace: w.Namespace, Name: "source"}, source); err == nil {
				w.followed.Store(string(source.Data["text"]))
				err = r.Follow(source)
			}
			return nil, err
		}
		if err == nil {
			r.Declare(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: r.Object.Name}, Data: map[string]string{"text": "from " + string(source.Data["text"])}})
		}
		return nil, err
	}, handler.Owns("v1", "ConfigMap"), handler.Watches("v1", "Secret"))
}

func (w *witness) start(b *bed.Bed) {
	w.Bed, w.gadgets, w.parents = b, b.Objects("example.com/v1", "Gadget"), b.Objects("example.com/v1", "Parent")
	w.maps, w.secrets = b.Objects("v1", "ConfigMap"), b.Objects("v1", "Secret")
	w.run = b.Start(w.register)
	w.secrets.Create("source", "stringData: {text: backup}")
	for _, name := range []string{"reader", "follower", "owner"} {
		w.parents.Create(name, "spec: {}")
	}
	for _, name := range []string{"edit-lost", "deletion-lost", "edited-in-gap", "deleted-in-gap"} {
		w.Widgets.Create(name, "spec: {size: 1G}")
	}
	w.Widgets.Create("creation-lost", "{metadata: {annotations: {"+pausedKey+": 'true'}}, spec: {size: 1G}}")
	for _, name := range []string{"leaving-lost", "joining-lost", "stray"} {
		w.gadgets.Create(name, "{"+selected+", spec: {size: 1G}}")
	}
	w.settle()
	w.gadgets.Patch("joining-lost", unselected)
	w.gadgets.Patch("stray", unselected)
	w.settle()
}

// makeHistory makes the changes that the restore undoes.
func (w *witness) makeHistory() {
	w.Widgets.Patch("edit-lost", "spec: {size: 2G}")
	w.Widgets.Patch("edited-in-gap", "spec: {size: 2G}")
	w.Widgets.Delete("deletion-lost")
	w.Widgets.Patch("creation-lost", "metadata: {annotations: {"+pausedKey+": null}}")
	w.Widgets.Create("lost", "spec: {size: 2G}")
	w.Widgets.Create("made-again", "spec: {size: 2G}")
	w.gadgets.Patch("leaving-lost", unselected)
	w.gadgets.Patch("joining-lost", selected)
	w.gadgets.Patch("stray", "spec: {color: red}")
	w.secrets.Patch("source", "stringData: {text: lost}")
	w.awaitCopies("lost")
	w.Widgets.AwaitGone("deletion-lost")
	w.settle()
	w.callsBefore = len(w.Calls.All())
}

func (w *witness) disconnect() {
	back := bed.NewGate()
	remove := w.Proxy.Intercept(func(reply http.ResponseWriter, r *http.Request, forward http.Handler) {
		if !w.waits {
			faultproxy.Fail(reply, http.StatusBadGateway)
		} else if back.Pass(r.Context()) == nil {
			forward.ServeHTTP(reply, r)
		}
	})
	w.reconnect = func() {
		remove()
		back.Open()
	}
}

func (w *witness) changeInTheGap() {
	w.Widgets.Patch("edited-in-gap", "spec: {size: 3G}")
	w.Widgets.Delete("deleted-in-gap")
	w.Widgets.Patch("creation-lost", "metadata: {annotations: {"+pausedKey+": null}}")
	w.Widgets.Create("made-in-gap", "spec: {size: 3G}")
	w.Widgets.Create("made-again", "spec: {size: 3G}")
	w.gadgets.Patch("leaving-lost", "spec: {size: 3G}")
	w.gadgets.Delete("joining-lost")
	w.secrets.Patch("source", "stringData: {text: gap}")
	w.maps.Delete("owner")
}

func (w *witness) check() {
	w.AwaitLog("history has gone back")
	w.awaitCopies("gap")
	w.maps.Await("owner", "data.text", "from ")
	w.Widgets.AwaitGone("deleted-in-gap")
	w.gadgets.AwaitGone("joining-lost")
	w.gadgets.Delete("stray")
	w.gadgets.AwaitGone("stray")
	w.settle()
	w.Widgets.Settle("lost")
	w.Widgets.Patch("edit-lost", "spec: {size: 4G}")
	w.Widgets.Settle("edit-lost")
	w.run.AwaitReady()
	w.Equal("calls since the restore", slices.Sorted(slices.Values(w.Calls.All()[w.callsBefore:])), []string{
		"create creation-lost 1G", "create made-again 3G", "create made-in-gap 3G",
		"delete deleted-in-gap 1G", "delete joining-lost 1G", "delete stray 1G",
		"update edit-lost 1G>4G", "update edited-in-gap 1G>3G", "update leaving-lost 1G>3G",
	})
	w.Equal("an object whose deletion was lost", w.Widgets.Ready("deletion-lost"), "True Succeeded")
	for _, kind := range []string{"Widget", "Gadget"} {
		w.Equal("fresh starts for "+kind, strings.Count(w.Log.String(), "taking the objects as they are now  kind="+kind), 1)
	}
}

func (w *witness) awaitCopies(text string) {
	w.maps.Await("reader", "data.text", "from "+text)
	w.Eventually("the follower to see "+text, func() bool { return w.followed.Load() == text })
}

func (w *witness) settle() {
	for _, objects := range []bed.Objects{w.Widgets, w.gadgets, w.parents} {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(objects.Kind)
		w.Must(w.Client.List(w.Ctx, list, client.InNamespace(w.Namespace)))
		for _, item := range list.Items {
			objects.Settle(item.Name)
		}
	}
}
