package draft

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/registry/edit"
	"github.com/gopf-dev/gopf/status"
)

// Edit is a series of a handler's changes to an object. It is immutable.
type Edit struct {
	author  string
	codec   *registry.Codec
	changes []func(decoded any)
	// after is what the changes make of before, which is the version on.
	before, after jsondoc.Doc
	on            *object.Object
}

// NewEdit starts an Edit of the version that a handler was given.
func NewEdit(h *registry.Handler, seen *object.Object) *Edit {
	return (&Edit{author: h.ID, codec: h.Codec}).anewOn(seen)
}

func (e *Edit) anewOn(o *object.Object) *Edit {
	doc := o.Doc()
	return &Edit{author: e.author, codec: e.codec, before: doc, after: doc, on: o}
}

// NewAnnotation is an Edit that sets one annotation, whatever the handler's type knows of them.
func NewAnnotation(h *registry.Handler, seen *object.Object, key, value string) (*Edit, error) {
	type annotated struct {
		Metadata struct {
			Annotations map[string]string `json:"annotations,omitempty"`
		} `json:"metadata"`
	}
	edit, _, err := (&Edit{author: h.ID, codec: registry.CodecFor[annotated]()}).anewOn(seen).With(func(decoded any) {
		metadata := &decoded.(*annotated).Metadata
		metadata.Annotations = labels.Merge(metadata.Annotations, labels.Set{key: value})
	})
	return edit, err
}

// With runs one more change. It returns the longer Edit, and the patch that the change amounts to.
func (e *Edit) With(change func(decoded any)) (*Edit, jsondoc.Doc, error) {
	patch, err := edit.Patch(e.after, e.codec, change)
	if err != nil {
		return nil, nil, err
	}
	for _, key := range []string{"name", "namespace", "uid"} {
		if _, touched := jsondoc.Child(patch, "metadata")[key]; touched {
			return nil, nil, fmt.Errorf("metadata.%s cannot be changed", key)
		}
	}
	longer := *e
	longer.changes, longer.after = append(slices.Clip(e.changes), change), jsondoc.Merge(e.after, patch)
	return &longer, patch, nil
}

// Patch is all that the Edit does, as a merge patch.
func (e *Edit) Patch() jsondoc.Doc { return status.Diff(e.before, e.after) }

// movedTo returns the Edit of another version. The user's functions run again only
// if that differs in more than the operator's own bookkeeping.
func (e *Edit) movedTo(o *object.Object, operator names.Operator) (moved *Edit, err error) {
	if o == e.on {
		return e, nil
	}
	moved = e.anewOn(o)
	if jsondoc.Equal(withoutBookkeeping(e.before, operator), withoutBookkeeping(moved.before, operator)) {
		moved.changes, moved.after = e.changes, carry(e.before, e.after, moved.before)
		return moved, nil
	}
	for _, change := range e.changes {
		if moved, _, err = moved.With(change); err != nil {
			return nil, err
		}
	}
	return moved, nil
}

var (
	finalizersPath = fieldpath.Path{"metadata", "finalizers"}
	conditionsPath = fieldpath.Path{"status", "conditions"}
)

func listAt(path fieldpath.Path, doc jsondoc.Doc) []any {
	value, _ := path.Get(doc)
	items, _ := value.([]any)
	return items
}

// withoutBookkeeping removes what the operator writes by itself.
func withoutBookkeeping(doc jsondoc.Doc, operator names.Operator) jsondoc.Doc {
	doc = jsondoc.Copy(doc)
	finalizersPath.Set(doc, slices.DeleteFunc(slices.Clone(listAt(finalizersPath, doc)), func(name any) bool { return name == operator.Finalizer() }))
	conditionsPath.Set(doc, slices.DeleteFunc(slices.Clone(listAt(conditionsPath, doc)), isSummary))
	for _, path := range []fieldpath.Path{
		{"metadata", "resourceVersion"}, {"metadata", "generation"}, {"metadata", "annotations", operator.Ledger()}, {"metadata", "labels", operator.Held()},
		{"status", names.StatusField}, {"status", "observedGeneration"},
	} {
		path.Set(doc, nil)
	}
	return doc
}

// carry makes the change from before to after on a document that differs from before
// only in bookkeeping.
func carry(before, after, onto jsondoc.Doc) jsondoc.Doc {
	carried := jsondoc.Merge(onto, status.Diff(before, after))
	// A list is replaced whole, which would put an older Ready condition back.
	if was, now := listAt(conditionsPath, before), listAt(conditionsPath, after); !jsondoc.Equal(was, now) && jsondoc.Equal(readyIn(was), readyIn(now)) {
		carried = jsondoc.Copy(carried)
		conditionsPath.Set(carried, append(slices.DeleteFunc(slices.Clone(now), isReady), readyIn(listAt(conditionsPath, onto))...))
	}
	return carried
}

// EditRequest returns the request that stores what an Edit does to spec and metadata.
// What it does to status joins the draft once that is accepted, or at once if no
// request is needed.
func (d *Draft) EditRequest(e *Edit) (*Request, error) {
	e, err := e.movedTo(d.View(), d.kind.Operator)
	if err != nil {
		return nil, err
	}
	patch := d.outsideStatus(e)
	if len(patch) == 0 {
		d.editStatus(e)
		return nil, nil
	}
	return &Request{Base: d.base, Patch: patch, Edit: e, evidence: patch}, nil
}

// outsideStatus is an Edit's patch to spec and metadata, less what is the operator's.
func (d *Draft) outsideStatus(e *Edit) jsondoc.Doc {
	operator, was, wanted := d.kind.Operator, maps.Clone(e.before), jsondoc.Copy(e.after)
	stored, metadata := jsondoc.Child(was, "metadata"), jsondoc.Child(wanted, "metadata")
	if metadata == nil {
		return nil
	}
	for section, key := range map[string]string{"annotations": operator.Ledger(), "labels": operator.Held()} {
		if value, exists := jsondoc.Child(stored, section)[key]; exists {
			metadata[section] = jsondoc.Merge(jsondoc.Child(metadata, section), jsondoc.Doc{key: value})
		}
	}
	finalizers := listAt(finalizersPath, wanted)
	if slices.Contains(e.on.Finalizers(), operator.Finalizer()) && !slices.Contains(finalizers, any(operator.Finalizer())) {
		metadata["finalizers"] = append(slices.Clip(finalizers), operator.Finalizer())
	}
	metadata["resourceVersion"] = stored["resourceVersion"]
	for _, key := range []string{"apiVersion", "kind", "status"} {
		delete(was, key)
		delete(wanted, key)
	}
	return status.Diff(was, wanted)
}

// statusOnly is a document that has nothing but another's status, less the ledgers.
func statusOnly(doc jsondoc.Doc) jsondoc.Doc {
	fields := jsondoc.Copy(jsondoc.Child(doc, "status"))
	delete(fields, names.StatusField)
	return jsondoc.Doc{"status": fields}
}

// editStatus adds what an Edit does to status. The rest of it is stored by now.
func (d *Draft) editStatus(e *Edit) {
	operator := d.kind.Operator
	if jsondoc.Equal(statusOnly(e.before), statusOnly(e.after)) {
		return
	}
	err := d.change(change{author: e.author, apply: func(fields status.Fields) error {
		onto := jsondoc.Doc{"status": jsondoc.Doc(fields)}
		if !jsondoc.Equal(withoutBookkeeping(statusOnly(e.before), operator), withoutBookkeeping(onto, operator)) {
			moved, err := e.movedTo(d.base.WithStatus(fields), operator)
			if err != nil {
				return err
			}
			e = moved
		}
		edited := jsondoc.Copy(jsondoc.Child(carry(statusOnly(e.before), statusOnly(e.after), onto), "status"))
		clear(fields)
		maps.Copy(fields, edited)
		return nil
	}})
	if err != nil {
		d.refused = append(d.refused, &RefusedError{e.author, err})
	}
}
