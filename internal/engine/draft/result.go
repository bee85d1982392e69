package draft

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/status"
)

// maxResult is the most JSON that one result may be.
const maxResult = 256 << 10

// Result is a handler's result, cut loose from the handler's memory.
type Result struct{ text string }

// NewResult checks and copies a result.
func NewResult(h *registry.Handler, result any) (r Result, err error) {
	defer registry.Recover("MarshalJSON", &err)
	text, err := jsondoc.Encode(result)
	switch {
	case err != nil:
		return r, fmt.Errorf("it is not JSON: %w", err)
	case len(text) > maxResult:
		return r, fmt.Errorf("it is %d bytes, over the limit of %d: keep large data in a ConfigMap", len(text), maxResult)
	}
	if r.text = text; text[0] != '{' && !r.IsNil() && len(h.ResultPath) == 0 {
		return Result{}, errors.New("only a map or a struct can go at the root of status: return one, or change ResultAt")
	}
	return r, nil
}

// IsNil reports whether the result changes nothing.
func (r Result) IsNil() bool { return r.text == "" || r.text == "null" }

// SetIn puts the result in a status.
func (r Result) SetIn(fields status.Fields, h *registry.Handler) error {
	if r.IsNil() {
		return nil
	}
	defer delete(fields, names.StatusField) // a result at the root must not reach any ledger
	return fields.SetResult(json.RawMessage(r.text), h.ResultPath...)
}

// SetResult puts a result where its handler's results go.
func (d *Draft) SetResult(h *registry.Handler, result Result) error {
	if result.IsNil() {
		return nil
	}
	if kube.IsBuiltIn(d.kind.GVK.Group) && !h.ResultPlaced {
		d.notePruned(fieldpath.Path{"status", h.ID})
		return nil
	}
	// Most runs of a timer end here. Others keep theirs, since a conflict may show it gone, and no later run puts it back.
	if h.Cause == registry.Timer && len(d.changes) == 0 && len(h.ResultPath) > 0 && d.isStored(h.ResultPath, result) {
		return nil
	}
	replaces := "result"
	if len(h.ResultPath) == 0 { // each key is a result of its own
		replaces += jsondoc.Text(slices.Sorted(maps.Keys(jsondoc.Parse(result.text))))
	}
	return d.change(change{author: h.ID, replaces: replaces, apply: func(fields status.Fields) error { return result.SetIn(fields, h) }})
}

func (d *Draft) isStored(path fieldpath.Path, result Result) bool {
	text := d.base.Field(append(fieldpath.Path{"status"}, path...))
	return text == result.text || text != "" && jsondoc.Equal(jsondoc.ParseValue(text), jsondoc.ParseValue(result.text))
}

// dropAltered leaves out of a patch what the server is known to store differently
// from how it is sent, which would otherwise be sent again and again.
func (d *Draft) dropAltered(patch, stored, wanted jsondoc.Doc) {
	if d.memory.rare == nil {
		return
	}
	for key, known := range d.memory.rare.altered {
		if _, patched := patch[key]; patched && known == d.alteration(wanted[key], stored[key]) {
			delete(patch, key)
		}
	}
}

func (d *Draft) alteration(sent, kept any) [2]string {
	return [2]string{d.salt.Hash(jsondoc.Text(sent)), d.salt.Hash(jsondoc.Text(kept))}
}

// NoteAltered takes in what the server has made of a status that was only guessed.
func (d *Draft) NoteAltered(guess, stored *object.Object) {
	sent := guess.Status()
	d.noteAltered(sent, sent, stored.Status())
}

func (d *Draft) noteAltered(patch, wanted, kept jsondoc.Doc) {
	for key := range patch {
		if jsondoc.Equal(wanted[key], kept[key]) {
			continue
		}
		rare := d.memory.edit()
		if rare.altered == nil {
			rare.altered = map[string][2]string{}
		}
		rare.altered[key] = d.alteration(wanted[key], kept[key])
		if path, found := missing(wanted[key], kept[key]); found {
			path = append(path, key, "status")
			slices.Reverse(path)
			d.notePruned(path)
		}
	}
}

// missing returns, backwards, the first path that was sent and not kept.
func missing(sent, kept any) (backwards fieldpath.Path, found bool) {
	switch sent := sent.(type) {
	case nil:
	case jsondoc.Doc:
		fields, isObject := kept.(jsondoc.Doc)
		if !isObject {
			return nil, true
		}
		for _, key := range slices.Sorted(maps.Keys(sent)) {
			if backwards, found := missing(sent[key], fields[key]); found {
				return append(backwards, key), true
			}
		}
	case []any:
		items, _ := kept.([]any)
		for i, item := range sent {
			if i >= len(items) {
				return nil, true
			}
			if backwards, found := missing(item, items[i]); found {
				return backwards, true
			}
		}
	default:
		return nil, kept == nil
	}
	return nil, false
}

// Pruned says that the server drops a part of the status.
type Pruned struct {
	// Key is the top-level one. Deeper keys may be data, and so without number.
	Key     string
	Message string
}

// TakePruned returns what has been found pruned since the last call.
func (d *Draft) TakePruned() (pruned []Pruned) {
	pruned, d.pruned = d.pruned, nil
	return pruned
}

func (d *Draft) notePruned(path fieldpath.Path) {
	fix := "declare it in the CRD's schema, or set x-kubernetes-preserve-unknown-fields: true on status"
	if kube.IsBuiltIn(d.kind.GVK.Group) {
		fix = "a built-in kind has no room for results, so return nil, and use Edit to keep the value in an annotation"
	}
	d.pruned = append(d.pruned, Pruned{path[1], fmt.Sprintf("the API server drops %s from %s objects: %s", path, d.kind.GVK.Kind, fix)})
}
