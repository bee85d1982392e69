package children

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/gopf-dev/gopf/internal/children/manifest"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/kube"
)

// content is what to apply over one version of a child or, if that is nil, to make it with.
func (c *Call) content(ctx context.Context, w *wanted, over *member) (jsondoc.Doc, error) {
	doc, err := c.families.withZeros(ctx, w, 0)
	if err != nil {
		return nil, err
	}
	if over != nil && len(w.rules.OnlyAtCreation) > 0 {
		// A field that is still ours would be removed if we left it out.
		held := slices.DeleteFunc(slices.Clone(w.rules.OnlyAtCreation), over.applied.Cedes)
		doc, _ = manifest.WithStored(w.standing(doc), over.Doc(), held)
	}
	annotations := jsondoc.Doc{}
	if w.distant {
		annotations[c.families.marks.self] = w.String()
	}
	return jsondoc.Merge(doc, jsondoc.Doc{"metadata": jsondoc.Doc{"annotations": annotations}}), nil
}

// standing is the part of a manifest that holds for as long as the child exists.
func (w *wanted) standing(doc jsondoc.Doc) jsondoc.Doc {
	return manifest.Without(doc, w.rules.OnlyAtCreation)
}

// withZeros is w's manifest with the zeros that the server needs to be sent, by a schema
// that was confirmed at most maxAge ago.
func (f *Families) withZeros(ctx context.Context, w *wanted, maxAge time.Duration) (jsondoc.Doc, error) {
	needed := w.zeros
	if len(needed) > 0 && !kube.IsBuiltIn(w.kind.Group) {
		summary, err := f.schemaOf(ctx, w.resource.Kind, maxAge)
		if err != nil {
			return nil, fmt.Errorf("read the schema of %s: %w", w.kind.Kind, err)
		}
		needed = summary.Needed(needed)
	}
	return needed.AddTo(w.manifest.Object), nil
}

// The server publishes a new CRD's schema a moment after it serves the kind. An
// aggregated server may never publish one.
const (
	publishing     = 10 * time.Second
	publishingPoll = 200 * time.Millisecond
)

// knownSchema is what the server last published for a kind.
type knownSchema struct {
	summary   *manifest.Schema
	tag       string
	confirmed time.Time
	// unpublished is set once a wait for it has been in vain.
	unpublished bool
}

// schemaOf downloads a kind's schema only if it has changed, and keeps only a summary.
func (f *Families) schemaOf(ctx context.Context, kind schema.GroupVersionKind, maxAge time.Duration) (*manifest.Schema, error) {
	var known knownSchema
	if stored, ok := f.schemas.Load(kind); ok {
		if known = stored.(knownSchema); time.Since(known.confirmed) < maxAge {
			return known.summary, nil
		}
	}
	deadline := time.Now().Add(publishing)
	err := wait.PollUntilContextCancel(ctx, publishingPoll, true, func(ctx context.Context) (done bool, _ error) {
		switch published, err := f.options.Cluster.SchemaSince(ctx, kind, known.tag); {
		case apierrors.IsForbidden(err):
			known = knownSchema{unpublished: true}
		case err != nil:
			return false, err
		case published == nil:
		case published.Schema != nil:
			known = knownSchema{summary: manifest.Summarize(published.Schema), tag: published.Tag}
		case known.unpublished || time.Now().After(deadline):
			known = knownSchema{tag: published.Tag, unpublished: true}
		default:
			return false, nil
		}
		return true, nil
	})
	if err == nil {
		known.confirmed = time.Now()
		f.schemas.Store(kind, known)
	}
	return known.summary, err
}
