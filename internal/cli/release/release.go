// Package release takes what one operator has stored off objects, so that they
// can outlive it. It needs neither the objects nor their ledgers to decode.
package release

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/finalizer"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/engine/draft"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
)

const maxWrites = 20

// Kind releases the objects of one kind.
type Kind struct {
	Operator names.Operator
	Kind     *registry.Kind
	Resource *kube.Resource
}

func (k Kind) parser() object.Parser { return object.Parser{Operator: k.Operator, Kind: k.Kind.GVK} }

// Get reads one object.
func (k Kind) Get(ctx context.Context, key types.NamespacedName) (*object.Object, error) {
	text, err := k.Resource.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	return k.parser().Parse(text)
}

// Describe names what Release would remove, or returns "" if there is nothing.
func (k Kind) Describe(o *object.Object) string {
	_, inMetadata := k.metadataPatch(o)
	_, inStatus := k.statusPatch(o)
	return strings.Join(slices.Concat(inMetadata, inStatus), ", ")
}

func (k Kind) statusPatch(o *object.Object) (status jsondoc.Doc, removes []string) {
	ledgers := jsondoc.Child(jsondoc.Child(o.Doc(), "status"), names.StatusField)
	if _, has := ledgers[string(k.Operator)]; !has {
		return nil, nil
	}
	status, removes = jsondoc.Doc{names.StatusField: nil}, []string{"ledger in status"}
	if len(ledgers) > 1 {
		status[names.StatusField] = jsondoc.Doc{string(k.Operator): nil}
	}
	if conditions, changed := draft.Open(draft.KindOf(k.Operator, k.Kind), o, nil, &draft.Memory{}).WithoutOwnReady(); changed {
		status["conditions"], removes = conditions, append(removes, "Ready condition")
		if len(conditions) == 0 {
			status["conditions"] = nil
		}
	}
	return status, removes
}

func (k Kind) metadataPatch(o *object.Object) (metadata jsondoc.Doc, removes []string) {
	metadata = jsondoc.Doc{}
	kept := o.Finalizers()
	for _, name := range o.Finalizers() {
		switch {
		case name == k.Operator.Finalizer():
			removes = append(removes, "finalizer")
		case k.Kind.ReplacerOf(name) != nil:
			removes = append(removes, "finalizer "+name)
		default:
			continue
		}
		kept = finalizer.Without(kept, name)
		metadata["finalizers"] = kept
	}
	if _, has := o.Labels()[k.Operator.Held()]; has {
		metadata["labels"], removes = jsondoc.Doc{k.Operator.Held(): nil}, append(removes, "held label")
	}
	// The ids of things outside stay, since those things do.
	annotations := jsondoc.Doc{}
	for _, ours := range []struct{ key, what string }{{k.Operator.Ledger(), "ledger annotation"}, {k.Operator.Trigger(), "trigger annotation"}} {
		if _, has := o.Annotations()[ours.key]; has {
			annotations[ours.key] = nil
			metadata["annotations"], removes = annotations, append(removes, ours.what)
		}
	}
	return metadata, removes
}

// Release removes the operator's marks from o, and from no later object of its name.
func (k Kind) Release(ctx context.Context, o *object.Object) error {
	uid := o.UID
	for range maxWrites {
		patch, needed := k.nextPatch(o)
		if !needed {
			return nil
		}
		_, err := k.Resource.Patch(ctx, patch, k.parser())
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err
		}
		o, err = k.Get(ctx, o.Key())
		switch {
		case apierrors.IsNotFound(err), err == nil && o.UID != uid:
			return nil
		case err != nil:
			return err
		}
	}
	return fmt.Errorf("it still has its %s after %d writes: stop the operator, and release again", k.Describe(o), maxWrites)
}

// nextPatch takes the finalizer first, so that a status which the server refuses
// cannot keep an object from being deleted.
func (k Kind) nextPatch(o *object.Object) (patch kube.Patch, needed bool) {
	metadata, inMetadata := k.metadataPatch(o)
	status, inStatus := k.statusPatch(o)
	patch, body := kube.Patch{Key: o.Key()}, jsondoc.Doc{}
	if len(inMetadata) == 0 {
		body["status"] = status
		if k.Resource.HasStatus {
			patch.Subresource = "status"
		}
	}
	metadata["resourceVersion"], body["metadata"] = o.ResourceVersion, metadata
	patch.Body = jsondoc.Text(body)
	return patch, len(inMetadata)+len(inStatus) > 0
}
