package kubepath

import (
	"fmt"
	"testing"
)

func TestParse(t *testing.T) {
	for path, want := range map[string]string{
		"/api/v1/namespaces":                              "v1  namespaces",
		"/api/v1/namespaces/a":                            "v1  namespaces/a",
		"/api/v1/namespaces/a/status":                     "v1  namespaces/a/status",
		"/api/v1/namespaces/a/pods":                       "v1 a pods",
		"/apis/apps/v1/namespaces/a/deployments/b/status": "apps/v1 a deployments/b/status",
		"/apis/example.com/v1/planets/mars":               "example.com/v1  planets/mars",
		"/apis/apps/v1":                                   "",
		"/version":                                        "",
	} {
		got := ""
		if target, ok := Parse(path); ok {
			got = fmt.Sprintf("%s %s %s", target.Resource.GroupVersion(), target.Namespace, target.Short())
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}
