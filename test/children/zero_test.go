package children

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/testenv/faultproxy"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

type toggle struct {
	Port    int  `json:"port"`
	Enabled bool `json:"enabled"`
}

type grant struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Group     string            `json:"group"`
		Enabled   bool              `json:"enabled"`
		Retries   int               `json:"retries"`
		Timeout   metav1.Duration   `json:"timeout"`
		Verbs     []string          `json:"verbs"`
		Needed    toggle            `json:"needed"`
		Defaulted toggle            `json:"defaulted,omitempty"`
		Keyed     []toggle          `json:"keyed"`
		Atomic    []toggle          `json:"atomic"`
		ByName    map[string]toggle `json:"byName"`

		// None of these is sent.
		Plain    int             `json:"plain"`
		Off      bool            `json:"off"`
		Omitted  bool            `json:"omitted,omitempty"`
		Interval metav1.Duration `json:"interval,omitempty"`
		Unset    *bool           `json:"unset"`
		Mode     string          `json:"mode"`
		Workers  int             `json:"workers"`
		Optional toggle          `json:"optional"`
	} `json:"spec"`
}

const (
	toggleFields = `type: object, required: [port], properties: {port: {type: integer}, enabled: {type: boolean, default: true}}`
	grantSpec    = `{type: object, required: [group, verbs, needed], properties: {
		group: {type: string}, enabled: {type: boolean, default: true}, retries: {type: integer, default: 3}, timeout: {type: string, default: 1h},
		verbs: {type: array, items: {type: string}}, needed: {` + toggleFields + `}, defaulted: {default: {port: 1}, ` + toggleFields + `},
		keyed: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [port], items: {` + toggleFields + `}},
		atomic: {type: array, items: {` + toggleFields + `}}, byName: {type: object, additionalProperties: {` + toggleFields + `}},
		plain: {type: integer}, "off": {type: boolean, default: false}, omitted: {type: boolean, default: true}, interval: {type: string, default: 1m},
		unset: {type: boolean, default: true}, mode: {type: string, enum: [fast], default: fast}, workers: {type: integer, minimum: 1, default: 2},
		optional: {` + toggleFields + `}}}`
)

func granting(b *bed.Bed, kind string, opts ...handler.ChildOption) func(*runtime.Operator) {
	return func(op *runtime.Operator) {
		grants := handler.For[grant](op, "example.com/v1", kind)
		bed.Widgets(op).OnSync("sync", func(_ context.Context, r *bed.Request) (any, error) {
			b.Calls.Add("sync")
			child := &grant{ObjectMeta: metav1.ObjectMeta{Name: r.Object.Name}}
			child.Spec.Group = r.Object.Spec.Size
			if r.Object.Spec.Count > 0 {
				child.Spec.Keyed, child.Spec.Atomic, child.Spec.ByName = []toggle{{}, {Port: 1}}, []toggle{{}}, map[string]toggle{"a": {}}
			}
			r.Declare(grants.Object(child))
			return nil, nil
		}, handler.Owns("example.com/v1", kind, opts...))
	}
}

func TestATypedChildKeepsTheZerosThatTheServerNeeds(t *testing.T) {
	b := bed.New(t)
	grants := b.Objects("example.com/v1", "Grant")
	b.Install(crdWithSpec("Grant", grantSpec))
	var asked atomic.Int64
	b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if strings.HasPrefix(r.URL.Path, "/openapi") && len(b.Calls.All()) > 0 && asked.Add(1) <= 3 { // as for a CRD that is new
			faultproxy.Fail(w, http.StatusNotFound)
			return
		}
		forward.ServeHTTP(w, r)
	})
	run := b.Start(granting(b, "Grant"))
	b.Widgets.Create("w", "spec: {count: 1}")
	b.Widgets.AwaitReady("w", "True")
	const zero = `{"enabled":false,"port":0}`
	const want = `{"atomic":[` + zero + `],"byName":{"a":` + zero + `},"defaulted":` + zero + `,"enabled":false,"group":"","interval":"1m",` +
		`"keyed":[` + zero + `,{"enabled":false,"port":1}],"mode":"fast","needed":` + zero + `,"off":false,"omitted":true,"retries":0,` +
		`"timeout":"0s","unset":true,"verbs":[],"workers":2}`
	b.Equal("spec", grants.Field("w", "spec"), want)
	b.Equal("writes", grants.Writes("w"), 1)
	if claimed := grants.Field("w", "metadata.managedFields"); strings.Contains(claimed, "f:off") {
		t.Errorf("a zero that is the default is claimed: %s", claimed)
	}
	for _, edit := range []string{"replace /enabled true", "replace /group apps", "remove /retries", "replace /keyed/0/enabled true", "replace /atomic/0/enabled true"} {
		editByHand(b, grants.Get("w"), "/spec", edit)
		grants.Await("w", "spec", want)
	}

	run.Stop()
	grants.Patch("w", "spec: {plain: 5}")
	calls, writes := len(b.Calls.All()), grants.Writes("w")
	b.Start(granting(b, "Grant"))
	b.Calls.Await("sync", calls+1)
	b.Widgets.Settle("w")
	b.Equal("writes after a restart", grants.Writes("w"), writes)
	b.Equal("another's field", grants.Field("w", "spec.plain"), "5")
}

// An older build leaves a child just as a CRD that gains a default does.
func TestAZeroThatComesToBeNeededIsSetInPlace(t *testing.T) {
	b := bed.New(t)
	permits := b.Objects("example.com/v1", "Permit")
	b.Install(crdWithSpec("Permit", "{type: object, properties: {group: {type: string}, enabled: {type: boolean}}}"))
	run := b.Start(granting(b, "Permit", handler.Recreate()))
	b.Widgets.Create("old", "spec: {size: a}")
	permits.Await("old", "spec", `{"group":"a"}`)
	first := permits.Field("old", uid)

	b.Install(crdWithSpec("Permit", "{type: object, properties: {group: {type: string}, enabled: {type: boolean, default: true}}}"))
	permits.Await("old", "spec.enabled", "true")
	httpClient, err := rest.HTTPClientFor(b.Sandbox.Config)
	b.Must(err)
	cluster, err := kube.Connect(b.Sandbox.Config, httpClient, "test")
	b.Must(err)
	b.Eventually("the new schema to be published", func() bool {
		published, _ := cluster.Schema(b.Ctx, permits.Kind)
		return published != nil && published.Properties["spec"].Properties["enabled"].Default != nil
	})
	b.Widgets.Create("new", "spec: {size: a}")
	b.Widgets.AwaitReady("new", "True")
	b.Equal("a new child", permits.Field("new", "spec.enabled"), "false")

	run.Stop()
	b.Start(granting(b, "Permit", handler.Recreate()))
	permits.Await("old", "spec.enabled", "false")
	b.Equal("UID", permits.Field("old", uid), first)
}

func TestAnOwnTypeForABuiltInKindKeepsZerosThatWouldBeDefaulted(t *testing.T) {
	type deployment struct {
		metav1.ObjectMeta `json:"metadata"`
		Spec              struct {
			Replicas                int                    `json:"replicas"`
			MinReadySeconds         int                    `json:"minReadySeconds"`
			ProgressDeadlineSeconds int                    `json:"progressDeadlineSeconds"`
			Selector                metav1.LabelSelector   `json:"selector"`
			Template                corev1.PodTemplateSpec `json:"template"`
		} `json:"spec"`
	}
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		kind := handler.For[deployment](op, "apps/v1", "Deployment")
		bed.Widgets(op).OnCreate("make", func(ctx context.Context, r *bed.Request) (any, error) {
			d, app := &deployment{ObjectMeta: metav1.ObjectMeta{Name: "d"}}, map[string]string{"app": "a"}
			d.Spec.Selector.MatchLabels, d.Spec.Template.Labels = app, app
			d.Spec.Template.Spec.Containers = []corev1.Container{{Name: "a", Image: "a"}}
			return nil, r.Apply(ctx, kind.Object(d))
		})
	})
	b.Widgets.Create("w", "{}")
	b.Widgets.AwaitReady("w", "True")
	deployments := b.Objects("apps/v1", "Deployment")
	b.Equal("replicas and deadline", deployments.Field("d", "spec.replicas")+" "+deployments.Field("d", "spec.progressDeadlineSeconds"), "0 600")
	b.Equal("minReadySeconds is claimed", strings.Contains(deployments.Field("d", "metadata.managedFields"), "minReadySeconds"), false)
}
