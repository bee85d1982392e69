package children

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/children/manifest"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/registry"
)

// Offline is the part of a Call that needs no cluster.
type Offline struct {
	call    *Call
	schemas registry.Schemas
}

// NewOffline needs only the Operator and Kinds of the options, and the Object and Conceal of the parent.
func NewOffline(options Options, parent Parent, schemas registry.Schemas) *Offline {
	return &Offline{&Call{families: &Families{options: options, marks: marksOf(options.Operator)}, parent: parent}, schemas}
}

// Read returns what a Call would apply for a child, less its namespace and what ties
// it to the parent. It conceals the child's secrets.
func (o *Offline) Read(child client.Object, scheme *runtime.Scheme) (*unstructured.Unstructured, error) {
	m, err := manifest.Read(child, scheme)
	if err != nil {
		return nil, err
	}
	kind, zeros := m.GroupVersionKind(), m.Zeros.Outside("status")
	o.call.conceal(kind, m.Object)
	o.call.dropCopiedMarks(m.Unstructured)
	for dropped := manifest.DropKeys(m.Object, o.call.isCopied); len(dropped) > 0; {
		dropped = manifest.DropEmptied(m.Object, dropped)
	}
	if kube.IsBuiltIn(kind.Group) {
		zeros = manifest.NeededByBuiltIns(zeros)
	} else if len(zeros) > 0 {
		zeros = manifest.Summarize(o.schemas(kind)).Needed(zeros)
	}
	return &unstructured.Unstructured{Object: zeros.AddTo(m.Object)}, nil
}

// Show conceals the secrets of some objects that a handler has asked for, and returns them.
func (o *Offline) Show(kind schema.GroupVersionKind, texts ...string) []string {
	docs := make([]jsondoc.Doc, len(texts))
	for i, text := range texts {
		docs[i] = jsondoc.Parse(text)
	}
	o.call.conceal(kind, docs...)
	return texts
}
