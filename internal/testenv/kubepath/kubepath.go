// Package kubepath reads what the path of a request to the API server is about.
package kubepath

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Target is an object, or a collection if Name is empty.
type Target struct {
	Resource        schema.GroupVersionResource
	Namespace, Name string
	Subresource     string
}

// Parse reports false for a path that names no resource, such as /version.
func Parse(path string) (t Target, ok bool) {
	parts := strings.Split(strings.Trim(path, "/"), "/")
	switch {
	case len(parts) > 2 && parts[0] == "api":
		t.Resource.Version, parts = parts[1], parts[2:]
	case len(parts) > 3 && parts[0] == "apis":
		t.Resource.Group, t.Resource.Version, parts = parts[1], parts[2], parts[3:]
	default:
		return t, false
	}
	// A namespace's own subresources look like collections in it.
	if len(parts) > 2 && parts[0] == "namespaces" && parts[2] != "status" && parts[2] != "finalize" {
		t.Namespace, parts = parts[1], parts[2:]
	}
	t.Resource.Resource = parts[0]
	if len(parts) > 1 {
		t.Name, t.Subresource = parts[1], strings.Join(parts[2:], "/")
	}
	return t, true
}

// Short is "resource/name/subresource", less what is empty.
func (t Target) Short() string {
	return strings.TrimRight(t.Resource.Resource+"/"+t.Name+"/"+t.Subresource, "/")
}
