package watch

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestPatternsFollowNamespacesAsTheyComeAndGo(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("create", func(ctx context.Context, r *bed.Request) (any, error) {
			b.Calls.Add("create %s", r.Object.Name)
			return "disk-7", r.Apply(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "inputs"}})
		})
		bed.Widgets(op).OnDelete("delete", func(ctx context.Context, r *bed.Request) (any, error) {
			if r.Client.Get(ctx, client.ObjectKey{Namespace: r.Object.Namespace, Name: "inputs"}, &corev1.ConfigMap{}) == nil {
				return nil, handler.Wait(100*time.Millisecond, "for the rest of the namespace to go")
			}
			b.Calls.Add("delete %v", r.Object.Status["create"])
			return nil, nil
		})
	}, runtime.WithNamespaces("team-*", "!team-old-*")).AwaitReady()
	b.Widgets.Create("outside", "{spec: {}}")
	b.Widgets.In(b.NewNamespace("team-old")).Create("excluded", "{spec: {}}")
	team := b.Widgets.In(b.NewNamespace("team"))
	team.Create("served", "{spec: {}}")
	team.Settle("served")

	b.Objects("v1", "Namespace").In("").Delete(team.Namespace)
	team.AwaitGone("served")
	b.Calls.Are("create served", "delete disk-7")
}

func TestPlainNamesNeedOnlyNamespacedPermissions(t *testing.T) {
	b := bed.New(t)
	user, namespaces := "user-"+b.Namespace, []string{b.Namespace, b.NewNamespace("second")}
	for _, namespace := range namespaces {
		meta := metav1.ObjectMeta{Namespace: namespace, Name: "operator"}
		b.Must(b.Client.Create(b.Ctx, &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{"example.com"}, Resources: []string{"widgets", "widgets/status"}, Verbs: []string{"get", "list", "watch", "patch"}},
			{APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{"login"}, Verbs: []string{"get"}},
		}}))
		b.Must(b.Client.Create(b.Ctx, &rbacv1.RoleBinding{
			ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "operator"}, Subjects: []rbacv1.Subject{{Kind: "User", Name: user}},
		}))
		b.Objects("v1", "Secret").In(namespace).Create("login", "{stringData: {user: admin}}")
	}
	identity, err := b.Sandbox.AddUser(user)
	b.Must(err)
	b.UseIdentity(identity)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("create", func(ctx context.Context, r *bed.Request) (any, error) {
			var secret corev1.Secret
			err := r.Client.Get(ctx, client.ObjectKey{Namespace: r.Object.Namespace, Name: "login"}, &secret)
			return string(secret.Data["user"]), err
		})
	}, runtime.WithNamespaces(namespaces...)).AwaitReady()
	var forSecrets []string
	for _, namespace := range namespaces {
		b.Widgets.In(namespace).Create("w", "{spec: {}}")
		b.Widgets.In(namespace).Await("w", "status.create", "admin")
		forSecrets = append(forSecrets, "/api/v1/namespaces/"+namespace+"/secrets/login")
	}
	var paths []string
	for _, request := range b.Proxy.Requests() {
		paths = append(paths, request.Path)
	}
	b.Equal("requests for Secrets", slices.DeleteFunc(paths, func(path string) bool { return !strings.Contains(path, "/secrets") }), forSecrets)
}

func TestSeveralClustersFromOneProcess(t *testing.T) {
	clusters := []*bed.Bed{bed.New(t), streamingBed(t)}
	for _, b := range clusters {
		b.Start(everything(b))
	}
	for i, b := range clusters {
		b.Widgets.Create("w", "{spec: {size: "+[]string{"first", "second"}[i]+"}}")
		b.Widgets.Settle("w")
	}
	clusters[0].Calls.Are("create w first")
	clusters[1].Calls.Are("create w second")
}

func TestANamespaceSelectorFollowsLabelsAndStrandsNoFinalizer(t *testing.T) {
	b := bed.New(t)
	namespaces := b.Objects("v1", "Namespace").In("")
	label := func(namespace, value string) { namespaces.Patch(namespace, "metadata: {labels: {served: "+value+"}}") }
	other := b.Widgets.In(b.NewNamespace("selected"))
	var index *handler.Index[string, string]
	start := func() *bed.Run {
		return b.Start(func(op *runtime.Operator) {
			widgets := bed.Widgets(op)
			index = handler.NewIndex(widgets, func(w *bed.Widget) map[string]string { return map[string]string{"all": w.Name} })
			widgets.OnCreate("create", b.Calls.Note("create"))
			widgets.OnUpdate("update", b.Calls.Note("update"))
			widgets.OnDelete("delete", b.Calls.Note("delete"))
			widgets.OnDelete("notice", b.Calls.Note("notice"), handler.NoFinalizer(), handler.Labels("stranger"))
		}, runtime.WithNamespaces(b.Namespace, other.Namespace), runtime.WithNamespaceSelector("served=always")).AwaitReady()
	}
	awaitIndex := func(want ...string) {
		b.Eventually(fmt.Sprint("the index to have ", want), func() bool { return slices.Equal(slices.Sorted(slices.Values(index.Get("all"))), want) })
	}
	label(b.Namespace, "always")
	b.Widgets.Create("a", "spec: {}")
	other.Create("b", "spec: {}")
	other.Create("stranger", "metadata: {labels: {stranger: x}}")
	run := start()
	b.Widgets.Settle("a")
	other.Settle("b")
	other.Delete("stranger")
	other.Settle("stranger")
	b.Equal("writes to an object that is not served", other.Writes("b"), 0)
	awaitIndex("a")

	label(other.Namespace, "always")
	other.AwaitReady("b", "True")
	label(b.Namespace, "null")
	awaitIndex("b")
	b.Widgets.Patch("a", "spec: {size: 2G}")
	b.Widgets.Settle("a")
	b.Calls.Are("create a", "create b")
	label(b.Namespace, "always")
	b.Calls.Await("update a", 1)
	b.Widgets.Settle("a")

	run.Stop()
	label(b.Namespace, "null")
	start()
	b.Widgets.Delete("a")
	b.Widgets.AwaitGone("a")
	b.Calls.Are("create a", "create b", "update a 2G", "delete a 2G")
}
