package edit

import (
	"errors"
	"maps"
	"reflect"
	"slices"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/status"
)

// Convert takes an object through one conversion.
func Convert(c *registry.Conversion, doc jsondoc.Doc) (jsondoc.Doc, error) {
	start := startingPoint(c.To, doc)
	trees, err := runConversion(c, doc, start)
	if err != nil {
		return nil, err
	}
	needsZero := zeroRule(c.To.Codec)
	// The function may have left a field alone that was set in the old version, so
	// there is no telling here whether a zero is meant.
	rebuilt, err := (&rebuilder{evidence: byPosition, needsZero: never}).rebuild(trees.from, trees.to)
	if err != nil {
		return nil, err
	}
	patch, err := trees.changesTo(start, needsZero)
	if err != nil {
		return nil, err
	}
	converted := maps.Clone(rebuilt)
	delete(converted, "status")
	maps.Copy(converted, jsondoc.Merge(start, allowedChanges(patch)))
	return withDerivedZeros(c, doc, start, trees.to, converted, needsZero), nil
}

func never(fieldpath.Path, any) bool { return false }

// conversionTrees are a conversion's source, and its target before and after the
// function. toAgain is a second tree of to, since a tree has only one origin.
type conversionTrees struct{ from, start, to, toAgain *node }

func runConversion(c *registry.Conversion, doc, start jsondoc.Doc) (trees conversionTrees, err error) {
	var from, to any
	if from, trees.from, err = decode(doc, c.From.Codec); err != nil {
		return trees, err
	}
	if to, trees.start, err = decode(start, c.To.Codec); err != nil {
		return trees, err
	}
	defer registry.Recover("the function", &err)
	if err := c.Func(from, to); err != nil {
		return trees, errors.New(err.Error()) // while a panic in Error is still caught
	}
	if trees.to, err = (reader{}).tree(to, c.To.Codec); err == nil {
		trees.toAgain = reader{}.read(reflect.ValueOf(to), trees.to.value, false)
	}
	return trees, err
}

// changesTo is the merge patch for what the function did to its starting point.
func (t conversionTrees) changesTo(start jsondoc.Doc, needsZero func(fieldpath.Path, any) bool) (jsondoc.Doc, error) {
	// A function that assigns a whole new value to *to does not mean to erase anything.
	name := func(n *node) any { return jsondoc.Child(n.value.(jsondoc.Doc), "metadata")["name"] }
	replaced := name(t.start) != nil && name(t.to) == nil
	if replaced {
		needsZero = never
	}
	changed, err := (&rebuilder{evidence: byPosition, needsZero: needsZero}).rebuild(t.start, t.toAgain)
	patch := status.Diff(start, changed)
	if replaced {
		patch = jsondoc.Merge(nil, patch)
	}
	return patch, err
}

// startingPoint is the object's metadata, with those parts of its status that fit
// the new version's type.
func startingPoint(to *registry.Scope, doc jsondoc.Doc) jsondoc.Doc {
	start := jsondoc.Doc{"apiVersion": to.Kind.GVK.GroupVersion().String(), "kind": doc["kind"], "metadata": doc["metadata"]}
	status := jsondoc.Child(doc, "status")
	if status == nil {
		return start
	}
	misfit := func(fields jsondoc.Doc) bool {
		_, err := to.Codec.Decode(jsondoc.Text(jsondoc.Doc{"apiVersion": start["apiVersion"], "kind": start["kind"], "status": fields}))
		return err != nil
	}
	if misfit(status) {
		status = maps.Clone(status)
		maps.DeleteFunc(status, func(key string, value any) bool { return key != names.StatusField && misfit(jsondoc.Doc{key: value}) })
	}
	start["status"] = status
	return start
}

// allowedChanges is what a conversion did to labels, annotations and status, less
// anything that it did to an operator's own keys.
func allowedChanges(patch jsondoc.Doc) jsondoc.Doc {
	allowed := jsondoc.Doc{}
	for _, path := range []fieldpath.Path{{"metadata", "labels"}, {"metadata", "annotations"}, {"status"}} {
		value, _ := path.Get(patch)
		changes, _ := value.(jsondoc.Doc)
		for key, change := range changes {
			if !names.IsKey(key) && !slices.Equal(path.Child(key), fieldpath.Path{"status", names.StatusField}) {
				path.Child(key).Set(allowed, change)
			}
		}
	}
	return allowed
}
