package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Published is what the cluster's OpenAPI document says of a custom kind.
type Published struct {
	// Schema is nil if there is none, as for a few seconds after a CRD is installed.
	Schema *apiextensionsv1.JSONSchemaProps
	// Tag identifies this version of the document.
	Tag string
}

// Schema reads a custom kind's schema from the OpenAPI document, which, unlike the
// CRD, needs no permission. It returns nil if there is none.
func (c *Cluster) Schema(ctx context.Context, kind schema.GroupVersionKind) (*apiextensionsv1.JSONSchemaProps, error) {
	published, err := c.SchemaSince(ctx, kind, "")
	if published == nil {
		return nil, err
	}
	return published.Schema, err
}

// SchemaSince is Schema, but downloads nothing and returns nil if the document still has a tag.
func (c *Cluster) SchemaSince(ctx context.Context, kind schema.GroupVersionKind, tag string) (*Published, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// Not through the REST client, which does not show a reply's headers.
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.rest.Get().AbsPath("/openapi/v3", groupPath(kind)).URL().String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	if tag != "" {
		request.Header.Set("If-None-Match", tag)
	}
	reply, err := c.rest.Client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = reply.Body.Close() }() // nothing more is wanted from it
	switch reply.StatusCode {
	case http.StatusOK:
	case http.StatusNotModified:
		return nil, nil
	case http.StatusNotFound:
		return &Published{}, nil
	default:
		return nil, apierrors.NewGenericServerResponse(reply.StatusCode, "get", schema.GroupResource{}, "", "get "+request.URL.Path, 0, true)
	}
	var document struct {
		Components struct {
			Schemas map[string]json.RawMessage `json:"schemas"`
		} `json:"components"`
	}
	if err := json.NewDecoder(reply.Body).Decode(&document); err != nil {
		return nil, fmt.Errorf("decode %s: %w", request.URL.Path, err)
	}
	found := &Published{Tag: reply.Header.Get("ETag")}
	for _, text := range document.Components.Schemas {
		var marked struct {
			Kinds []metav1.GroupVersionKind `json:"x-kubernetes-group-version-kind"`
		}
		if json.Unmarshal(text, &marked) == nil && slices.Contains(marked.Kinds, metav1.GroupVersionKind(kind)) {
			return found, json.Unmarshal(text, &found.Schema)
		}
	}
	return found, nil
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
