package kube

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Schema reads a custom kind's schema from the OpenAPI document, which, unlike the
// CRD, needs no permission. It returns nil if there is none.
func (c *Cluster) Schema(ctx context.Context, kind schema.GroupVersionKind) (*apiextensionsv1.JSONSchemaProps, error) {
	body, err := do(ctx, c.rest.Get().AbsPath("/openapi/v3", groupPath(kind)))
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var document struct {
		Components struct {
			Schemas map[string]json.RawMessage `json:"schemas"`
		} `json:"components"`
	}
	if err := json.Unmarshal(body, &document); err != nil {
		return nil, err
	}
	for _, text := range document.Components.Schemas {
		var marked struct {
			Kinds []metav1.GroupVersionKind `json:"x-kubernetes-group-version-kind"`
		}
		if json.Unmarshal(text, &marked) == nil && slices.Contains(marked.Kinds, metav1.GroupVersionKind(kind)) {
			found := &apiextensionsv1.JSONSchemaProps{}
			return found, json.Unmarshal(text, found)
		}
	}
	return nil, nil
}

const (
	schemaLifetime = 30 * time.Second
	// noSchemaLifetime is short because a new CRD is served before it is published.
	noSchemaLifetime = time.Second
	// schemaTimeout leaves an admission handler half of its time.
	schemaTimeout = 5 * time.Second
)

// RecentSchemas returns a function that is Schema with a short memory. It gives nil
// for a built-in kind, and the last known schema if the cluster does not answer.
func (c *Cluster) RecentSchemas(log logr.Logger) func(schema.GroupVersionKind) *apiextensionsv1.JSONSchemaProps {
	type entry struct {
		sync.Mutex
		schema  *apiextensionsv1.JSONSchemaProps
		expires time.Time
	}
	var entries sync.Map
	return func(kind schema.GroupVersionKind) *apiextensionsv1.JSONSchemaProps {
		if IsBuiltIn(kind.Group) {
			return nil
		}
		known, _ := entries.LoadOrStore(kind, &entry{})
		e := known.(*entry)
		e.Lock()
		defer e.Unlock()
		if time.Now().Before(e.expires) {
			return e.schema
		}
		ctx, cancel := context.WithTimeout(context.Background(), schemaTimeout)
		defer cancel()
		found, err := c.Schema(ctx, kind)
		if err != nil {
			log.Error(err, "Cannot read a schema to learn its defaults", "kind", kind.Kind)
		}
		if e.expires = time.Now().Add(noSchemaLifetime); found != nil && err == nil {
			e.schema, e.expires = found, time.Now().Add(schemaLifetime)
		}
		return e.schema
	}
}
