package children

import (
	"context"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/registry"
)

// inherit marks as the handler's the children that an earlier operator made.
func (c *Call) inherit(ctx context.Context, rules *registry.Child) error {
	if rules.Inherit == nil {
		return nil
	}
	for _, m := range c.families.children[rules].childrenOf(c.parent.Object.UID, nil) {
		if m.controller == "" || c.isTied(m) {
			continue
		}
		accepted, err := rules.Inherit(m.JSON())
		if accepted {
			err = c.inheritOne(ctx, rules, m)
		}
		if err != nil {
			return awaitNews(err, rules, m)
		}
	}
	return nil
}

func (c *Call) inheritOne(ctx context.Context, rules *registry.Child, m *member) error {
	resource, err := c.families.resource(ctx, rules.GVK)
	if err != nil {
		return err
	}
	metadata, err := c.withoutManagers(ctx, resource, m, rules.FormerManagers)
	if err == nil {
		_, err = c.adoptWith(ctx, resource, m, c.parent.Handler.ID, metadata)
	}
	return err
}

// withoutManagers is the patch to metadata that takes some managers off a child, since
// an apply never drops a field that another manager shares. The cache has no managers.
func (c *Call) withoutManagers(ctx context.Context, resource *kube.Resource, m *member, managers []string) (jsondoc.Doc, error) {
	if len(managers) == 0 {
		return jsondoc.Doc{}, nil
	}
	text, err := resource.Get(ctx, m.Key())
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", ref{resource.Kind.GroupKind(), m.Key()}, err)
	}
	var kept []any
	entries := gjson.Get(text, "metadata.managedFields").Array()
	for _, entry := range entries {
		if !slices.Contains(managers, entry.Get("manager").Str) || entry.Get("subresource").Str != "" {
			kept = append(kept, jsondoc.Parse(entry.Raw))
		}
	}
	if len(kept) == len(entries) {
		return jsondoc.Doc{}, nil
	}
	// With no entry left, the first apply would give every field to a made-up manager.
	own := jsondoc.Doc{
		"manager": string(c.families.options.Operator), "operation": "Update", "apiVersion": resource.Kind.GroupVersion().String(), "fieldsType": "FieldsV1",
		"fieldsV1": jsondoc.Doc{"f:metadata": jsondoc.Doc{"f:labels": jsondoc.Doc{"f:" + c.families.marks.parent: jsondoc.Doc{}}}},
	}
	return jsondoc.Doc{"managedFields": append(kept, own)}, nil
}
