package writer

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/registry/edit"
	"github.com/gopf-dev/gopf/status"
)

// Edit is a series of a handler's changes to an object.
type Edit struct {
	// Stored is called with the versions around the write, if one is needed.
	Stored func(before, after *object.Object)

	author  string
	codec   *registry.Codec
	changes []func(decoded any)
	// doc is what the changes make of on.
	on   *object.Object
	doc  jsondoc.Doc
	done bool
}

// NewEdit starts an Edit of the version that a handler was given.
func NewEdit(h *registry.Handler, seen *object.Object) *Edit {
	return &Edit{author: h.ID, codec: h.Codec, on: seen, doc: seen.Doc()}
}

// Add runs one more change, and returns the patch that it amounts to.
func (e *Edit) Add(change func(decoded any)) (jsondoc.Doc, error) {
	patch, err := edit.Patch(e.doc, e.codec, change)
	if err != nil {
		return nil, err
	}
	for _, key := range []string{"name", "namespace", "uid"} {
		if _, touched := jsondoc.Child(patch, "metadata")[key]; touched {
			return nil, fmt.Errorf("metadata.%s cannot be changed", key)
		}
	}
	e.changes, e.doc = append(e.changes, change), jsondoc.Merge(e.doc, patch)
	return patch, nil
}

// moveTo runs the changes again on another version.
func (e *Edit) moveTo(o *object.Object) error {
	if o == e.on {
		return nil
	}
	again := &Edit{codec: e.codec, doc: o.Doc()}
	for _, change := range e.changes {
		if _, err := again.Add(change); err != nil {
			return err
		}
	}
	e.on, e.doc = o, again.doc
	return nil
}

// WriteEdit writes what an Edit does to spec and metadata, and adds what it does
// to status to the draft.
func (d *Draft) WriteEdit(ctx context.Context, e *Edit) error {
	if e.done {
		return nil
	}
	if err := e.moveTo(d.View()); err != nil {
		return &RefusedError{e.author, err}
	}
	before, patch := d.base, d.outsideStatus(e)
	if len(patch) > 0 {
		l, err := d.layout(ctx)
		if err == nil {
			err = d.send(ctx, l, "", patch, unsureWrite{patch: patch, edit: e})
		}
		if kube.IsRefusal(err) {
			return &RefusedError{e.author, err}
		}
		if err != nil {
			return err
		}
		if d.keepsLedger {
			d.readLedger()
		}
	}
	e.landed(d, before, d.base)
	return nil
}

// outsideStatus is an Edit's patch to spec and metadata, less what is the operator's.
func (d *Draft) outsideStatus(e *Edit) jsondoc.Doc {
	operator, was, wanted := d.writer.Parser.Operator, e.on.Doc(), jsondoc.Copy(e.doc)
	stored, metadata := jsondoc.Child(was, "metadata"), jsondoc.Child(wanted, "metadata")
	if metadata == nil {
		return nil
	}
	for section, key := range map[string]string{"annotations": operator.Ledger(), "labels": operator.Held()} {
		if value, exists := jsondoc.Child(stored, section)[key]; exists {
			metadata[section] = jsondoc.Merge(jsondoc.Child(metadata, section), jsondoc.Doc{key: value})
		}
	}
	finalizers, _ := metadata["finalizers"].([]any)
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

func (e *Edit) status() jsondoc.Doc {
	fields := jsondoc.Copy(jsondoc.Child(e.doc, "status"))
	delete(fields, names.StatusField)
	return fields
}

func (e *Edit) landed(d *Draft, before, after *object.Object) {
	e.done = true
	if before != after && e.Stored != nil {
		e.Stored(before, after)
	}
	was, wanted := e.on.Status(), e.status()
	if jsondoc.Equal(was, wanted) {
		return
	}
	// Run again only if the status differs: the rest of the edit is stored by now.
	err := d.Change(e.author, func(fields status.Fields) error {
		if !jsondoc.Equal(jsondoc.Doc(fields), was) {
			if err := e.moveTo(d.base.WithStatus(fields)); err != nil {
				return err
			}
			was, wanted = jsondoc.Copy(fields), e.status()
		}
		clear(fields)
		maps.Copy(fields, jsondoc.Copy(wanted))
		return nil
	})
	if err != nil {
		d.refused = append(d.refused, &RefusedError{e.author, err})
	}
}
