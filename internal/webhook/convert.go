package webhook

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/data/redact"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/registry/edit"
)

// maxConversionBytes is generous because a whole list comes in one request.
const maxConversionBytes = 256 << 20

// serveConversion stands in for controller-runtime's handler, which needs a scheme.
func (e *Endpoints) serveConversion(w http.ResponseWriter, r *http.Request) {
	e.answerConversion(w, r, func(request apiextensionsv1.ConversionRequest) (objects []k8sruntime.RawExtension, err error) {
		for _, raw := range request.Objects {
			converted, err := e.convert(jsondoc.Parse(string(raw.Raw)), request.DesiredAPIVersion)
			if err != nil {
				return nil, err
			}
			objects = append(objects, k8sruntime.RawExtension{Raw: []byte(jsondoc.Text(converted))})
		}
		return objects, nil
	})
}

func (e *Endpoints) convert(doc jsondoc.Doc, apiVersion string) (jsondoc.Doc, error) {
	sent := unstructured.Unstructured{Object: doc}
	from := sent.GroupVersionKind()
	to := schema.FromAPIVersionAndKind(apiVersion, from.Kind)
	var chain []*registry.Conversion
	var found bool
	var sensitive []fieldpath.Path
	for _, kind := range e.Registry.Kinds {
		if kind.GVK == from {
			chain, found = kind.Route(to.Version)
		}
		if kind.GVK.GroupKind() == from.GroupKind() {
			sensitive = append(sensitive, kind.Sensitive...)
		}
	}
	if !found {
		return nil, fmt.Errorf("nothing converts %s from %s to %s: add a handler.Convert to %s", from.Kind, from.Version, to.Version, e.Operator)
	}
	forms := []jsondoc.Doc{doc}
	for _, c := range chain {
		var err error
		if doc, err = applyConversion(c, doc); err != nil {
			return nil, errors.New(redact.Cut(fmt.Sprintf("convert %s %s/%s from %s to %s (%s): %s", from.Kind, sent.GetNamespace(), sent.GetName(),
				c.From.Kind.GVK.Version, c.To.Kind.GVK.Version, c.Source, redact.Collect(sensitive, forms...).Hide(err.Error()))))
		}
		forms = append(forms, doc)
	}
	return doc, nil
}

func applyConversion(c *registry.Conversion, doc jsondoc.Doc) (jsondoc.Doc, error) {
	from, err := c.From.Codec.Decode(jsondoc.Text(doc))
	if err != nil {
		return nil, err
	}
	understood, err := c.From.Codec.Encode(from)
	if err != nil {
		return nil, err
	}
	start := startingPoint(c.To, doc)
	var to any
	var failure error
	patch, err := edit.Patch(start, c.To.Codec, func(decoded any) {
		defer registry.Recover("the function", &failure)
		to = decoded
		if err := c.Func(from, to); err != nil {
			failure = errors.New(err.Error()) // while a panic in Error is still caught
		}
	})
	if failure != nil || err != nil {
		return nil, errors.Join(failure, err)
	}
	// The rest is taken whole, since a patch would leave out zero values.
	filled, err := c.To.Codec.Encode(to)
	if err != nil {
		return nil, err
	}
	converted := jsondoc.Merge(nil, filled)
	keepUnknown(converted, doc, understood)
	delete(converted, "status")
	maps.Copy(converted, jsondoc.Merge(start, allowedChanges(patch)))
	return converted, nil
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
	// A function that assigns a whole new value to *to does not mean to erase anything.
	if name, touched := jsondoc.Child(patch, "metadata")["name"]; touched && name == nil {
		patch = jsondoc.Merge(nil, patch)
	}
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

// keepUnknown carries over the fields that the old version's type does not know,
// where the new object has their parent. Empty ones may be known but omitted.
func keepUnknown(converted, sent, understood jsondoc.Doc) {
	for key, value := range sent {
		_, known := understood[key]
		_, taken := converted[key]
		switch {
		case known && jsondoc.Child(converted, key) != nil:
			keepUnknown(jsondoc.Child(converted, key), jsondoc.Child(sent, key), jsondoc.Child(understood, key))
		case !known && !taken && !isEmpty(value):
			converted[key] = value
		}
	}
}

func isEmpty(value any) bool {
	return slices.ContainsFunc([]any{nil, "", false, int64(0), jsondoc.Doc{}, []any{}}, func(empty any) bool { return jsondoc.Equal(empty, value) })
}
