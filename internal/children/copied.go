package children

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gopf-dev/gopf/internal/children/manifest"
	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/stored/snapshot"
)

// dropCopiedMarks removes what the operator put on the object that m began as a copy of.
func (c *Call) dropCopiedMarks(m *unstructured.Unstructured) {
	marks, operator := c.families.marks, c.families.options.Operator
	keys := []string{marks.distant, marks.declaredBy, marks.applied, marks.self, marks.cascade, marks.plain, operator.Ledger()}
	if m.GetAnnotations()[operator.Retry()] == c.parent.Object.Annotation(operator.Retry()) {
		keys = append(keys, operator.Retry())
	}
	for _, key := range keys {
		unstructured.RemoveNestedField(m.Object, "metadata", "annotations", key)
	}
	if len(m.GetAnnotations()) == 0 {
		m.SetAnnotations(nil)
	}
	unstructured.RemoveNestedField(m.Object, "metadata", "labels", operator.Held())
	if finalizers := m.GetFinalizers(); slices.Contains(finalizers, operator.Finalizer()) {
		if finalizers = slices.DeleteFunc(finalizers, func(name string) bool { return name == operator.Finalizer() }); len(finalizers) == 0 {
			finalizers = nil
		}
		m.SetFinalizers(finalizers)
	}
}

var ledgerSuffix = names.Operator("").Ledger()

// isCopied reports whether a key in a child is some operator's bookkeeping on the parent.
// With a value of its own it is meant for the child, as a pause may be. A ledger never
// is, and the handler may have seen a newer one.
func (c *Call) isCopied(key string, value any) bool {
	if !names.IsKey(key) {
		return false
	}
	on := func(section string) string { return c.parent.Object.Field(fieldpath.Path{"metadata", section, key}) }
	if strings.HasSuffix(key, ledgerSuffix) {
		return on("annotations") != "" || key == c.families.options.Operator.Ledger()
	}
	_, isText := value.(string)
	return isText && (value == jsondoc.ParseValue(on("labels")) || value == jsondoc.ParseValue(on("annotations")))
}

// dropCopiedKeysAndDigest removes the parent's bookkeeping at any depth, and works out
// the digests. Whether the parent had any yet must not count as a change, so the
// manifest is the same with or without each map that held nothing else.
func (c *Call) dropCopiedKeysAndDigest(w *wanted) {
	doc, salt := w.manifest.Object, snapshot.SaltOf(c.families.options.Operator, c.parent.Object.UID)
	w.digest = salt.Hash(jsondoc.Text(doc))
	if w.copied = manifest.DropKeys(doc, c.isCopied); len(w.copied) > 0 {
		w.withCopied = w.digest
	}
	for dropped := w.copied; len(dropped) > 0; dropped = manifest.DropEmptied(doc, dropped) {
		w.digest = salt.Hash(jsondoc.Text(doc))
		w.equivalents = append(w.equivalents, w.digest)
	}
	if len(w.rules.OnlyAtCreation) > 0 {
		w.equivalents, w.digest = append(w.equivalents, w.digest), salt.Hash(jsondoc.Text(w.standing(doc)))
	}
}
