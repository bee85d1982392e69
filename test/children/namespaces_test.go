package children

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// forbid answers as RBAC does for the paths that have this part.
func forbid(b *bed.Bed, part string) (allow func()) {
	return b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if !strings.Contains(r.URL.Path, part) {
			forward.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusForbidden)
		_, _ = fmt.Fprint(w, `{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"Forbidden","code":403,"message":"User u cannot list resource r"}`)
	})
}

func TestOneLostNamespaceSparesTheOthers(t *testing.T) {
	for name, forbidden := range map[string]string{"known to be gone": "/namespaces/lost/", "perhaps gone": "/namespaces/lost"} {
		t.Run(name, func(t *testing.T) {
			b := bed.New(t)
			far := b.Objects("v1", "ConfigMap").In(b.NewNamespace("served"))
			forbid(b, forbidden)
			b.Start(func(op *runtime.Operator) {
				bed.Widgets(op).OnSync("sync", func(_ context.Context, r *bed.Request) (any, error) {
					for _, namespace := range []string{b.Namespace, "lost", ""} {
						_, err := handler.Related[corev1.Secret](r, "v1", "Secret").List(namespace, nil)
						b.Calls.Add("%v", err != nil && strings.Contains(err.Error(), "has not been listed"))
					}
					r.Declare(mapIn(far.Namespace)(r)...)
					return nil, nil
				}, handler.Owns("v1", "ConfigMap", handler.Rolling()), handler.Watches("v1", "Secret"))
			}, runtime.WithNamespaces(b.Namespace, far.Namespace, "lost"))
			b.Widgets.Create("w", "spec: {size: a}")
			far.Await("w", "data.size", "a")
			b.Equal("refused reads", b.Calls.All()[:3], []string{"false", "true", "true"})
			b.Widgets.Patch("w", "spec: {size: b}")
			far.Await("w", "data.size", "b")
			b.Widgets.Delete("w")
			b.Widgets.AwaitGone("w")
			b.Equal("gone", far.Get("w") == nil, true)
			b.Equal("warned", strings.Contains(b.Log.String(), "taken to be gone"), name == "perhaps gone")
		})
	}
}

func TestANamespaceThatIsListedLateCatchesUp(t *testing.T) {
	b := bed.New(t)
	late := b.NewNamespace("late")
	allow := forbid(b, "/namespaces/"+late+"/configmaps")
	b.Start(declaring(b, colorMaps, ownsMaps), runtime.WithNamespaces(b.Namespace, late))
	b.Widgets.In(late).Create("late", "spec: {size: a}")
	b.Widgets.Create("w", "spec: {size: a}")
	b.Widgets.Await("w", "status.sync", "a")
	b.Equal("early calls", len(b.Calls.With("sync late")), 0)
	allow()
	b.Widgets.In(late).Await("late", "status.sync", "a")
}
