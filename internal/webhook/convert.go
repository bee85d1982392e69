package webhook

import (
	"errors"
	"fmt"
	"net/http"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/data/redact"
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
		if doc, err = edit.Convert(c, doc); err != nil {
			return nil, errors.New(redact.Cut(fmt.Sprintf("convert %s %s/%s from %s to %s (%s): %s", from.Kind, sent.GetNamespace(), sent.GetName(),
				c.From.Kind.GVK.Version, c.To.Kind.GVK.Version, c.Source, redact.Collect(sensitive, forms...).Hide(err.Error()))))
		}
		forms = append(forms, doc)
	}
	return doc, nil
}
