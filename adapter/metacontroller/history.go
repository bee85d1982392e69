package metacontroller

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	k8sjson "k8s.io/apimachinery/pkg/util/json"
)

const (
	// maxHistory is the share of a parent's 256 KiB of annotations that values may take.
	maxHistory = 64 << 10
	// maxInflated bounds what a forged annotation can make us hold.
	maxInflated = 16 << 20
)

// history is which state of a parent each rolling child belongs to. It is stored on
// the parent, so that it needs no CRD and is never older than the parent itself.
type history struct {
	// UID keeps a copy of the parent from having its history.
	UID types.UID `json:"uid"`
	// Revisions has the values at fieldPaths, by a digest of them. An absent field is nil.
	Revisions map[string]fields `json:"revisions"`
	// Children is keyed by childKey.
	Children map[string]claim `json:"children"`
}

// claim ties a child to a revision.
type claim struct {
	Revision string `json:"revision"`
	// Seen is the child's fingerprint when the claim was last checked. It exposes a
	// history that came back with a saved copy of the parent.
	Seen string `json:"seen,omitempty"`
}

// fingerprint changes whenever other content is applied to a child. It is empty for none.
func fingerprint(child *object) string {
	if child == nil {
		return ""
	}
	applied := child.GetAnnotations()
	maps.DeleteFunc(applied, func(key, _ string) bool { return !strings.HasSuffix(key, "/gopf-applied") })
	return shortDigest(applied)
}

// isBookkeeping reports whether an annotation is gopf's. A change to one is no edit.
func isBookkeeping(key string) bool { return strings.Contains(key, "/gopf-") }

func (c *controller) historyKey() string { return group + "/gopf-revisions-" + shortDigest(c.name) }

func shortDigest(value any) string {
	text, _ := json.Marshal(value) // it came from JSON
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}

// revisionOf names the state that a parent is in, and gives its values.
func (c *controller) revisionOf(parent *object) (name string, values fields) {
	values = fields{}
	for _, path := range c.fieldPaths {
		values[path], _, _ = unstructured.NestedFieldNoCopy(parent.Object, strings.Split(path, ".")...)
	}
	return shortDigest([]any{parent.GetUID(), values}), values
}

// atRevision is a parent with earlier values put back.
func atRevision(parent *object, values fields) (*object, error) {
	earlier := parent.DeepCopy()
	for _, path := range slices.Sorted(maps.Keys(values)) {
		if keys := strings.Split(path, "."); values[path] == nil {
			unstructured.RemoveNestedField(earlier.Object, keys...)
		} else if err := unstructured.SetNestedField(earlier.Object, values[path], keys...); err != nil {
			return nil, err
		}
	}
	return earlier, nil
}

// readHistory takes a damaged history for none, which only leaves children as they
// are until their turn.
func (c *controller) readHistory(parent *object) history {
	packed := base64.NewDecoder(base64.StdEncoding, strings.NewReader(parent.GetAnnotations()[c.historyKey()]))
	reader, err := gzip.NewReader(packed)
	if err != nil {
		return history{}
	}
	var h history
	if text, err := io.ReadAll(io.LimitReader(reader, maxInflated)); err != nil || k8sjson.Unmarshal(text, &h) != nil || h.UID != parent.GetUID() {
		return history{}
	}
	return h
}

func (h history) encode() string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_ = json.NewEncoder(writer).Encode(h) // it came from JSON, and a Buffer does not fail
	_ = writer.Close()
	return base64.StdEncoding.EncodeToString(packed.Bytes())
}

// saveHistory stores h before any child is written, so that a crash moves none back.
func (c *controller) saveHistory(ctx context.Context, r *request, h, stored history) error {
	if maps.Equal(h.Children, stored.Children) {
		return nil
	}
	if r.Object.GetAPIVersion() == "v1" && r.Object.GetKind() == "Secret" {
		h.Revisions = nil
	}
	text := h.encode()
	if len(text) > maxHistory {
		h.Revisions = nil
		text = h.encode()
	}
	r.Edit(func(o *object) { o.SetAnnotations(labels.Merge(o.GetAnnotations(), labels.Set{c.historyKey(): text})) })
	return r.Save(ctx)
}
