package children

import (
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/data/redact"
)

// secretPaths are the paths of a kind whose values must not be shown.
func (f *Families) secretPaths(kind schema.GroupVersionKind) []fieldpath.Path {
	var named []fieldpath.Path
	for _, k := range f.options.Kinds {
		if k.GVK.GroupKind() == kind.GroupKind() {
			named = append(named, k.Sensitive...)
		}
	}
	return redact.Paths(kind, named)
}

// conceal has the secret values of some objects masked in the call's messages.
func (c *Call) conceal(kind schema.GroupVersionKind, docs ...jsondoc.Doc) {
	if secrets := redact.Collect(c.families.secretPaths(kind), docs...); len(secrets) > 0 {
		c.parent.Conceal(secrets)
	}
}

// concealStored is conceal for stored objects, of which it decodes only the secret parts.
func (c *Call) concealStored(kind schema.GroupVersionKind, members ...*member) {
	var docs []jsondoc.Doc
	for _, path := range c.families.secretPaths(kind) {
		for _, m := range members {
			if text := m.Field(path); text != "" {
				docs = append(docs, jsondoc.Doc{})
				path.Set(docs[len(docs)-1], jsondoc.ParseValue(text))
			}
		}
	}
	c.conceal(kind, docs...)
}

// show returns the JSON of objects that a handler has asked for, and conceals their secrets.
func (c *Call) show(kind schema.GroupVersionKind, members ...*member) []string {
	c.concealStored(kind, members...)
	texts := make([]string, len(members))
	for i, m := range members {
		texts[i] = m.JSON()
	}
	return texts
}

// hideSecrets masks a child's secret values in the server's refusal, which may quote
// them, since the handler may log it.
func (f *Families) hideSecrets(w *wanted, err error) error {
	if hidden := redact.Collect(f.secretPaths(w.resource.Kind), w.manifest.Object).Hide(err.Error()); hidden != err.Error() && !apierrors.IsConflict(err) {
		return errors.New(hidden)
	}
	return err
}
