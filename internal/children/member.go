package children

import (
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/children/managed"
	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/object/names"
)

// marks are the keys that the operator puts on children. They are a stored format.
type marks struct {
	// parent is a label: the parent's UID.
	parent string
	// distant is an annotation that names the parent where no owner reference can.
	distant string
	// declaredBy is an annotation: the id of the sync handler that declared the child.
	declaredBy string
	// applied is an annotation: a salted digest of the manifest.
	applied string
}

func marksOf(operator names.Operator) marks {
	return marks{operator.Key("parent"), operator.Key("parent-name"), operator.Key("declared-by"), operator.Key("applied")}
}

// ref names an object of any kind.
type ref struct {
	kind schema.GroupKind
	key  types.NamespacedName
}

func (r ref) String() string {
	if r.key.Namespace == "" {
		return r.kind.Kind + " " + r.key.Name
	}
	return r.kind.Kind + " " + r.key.String()
}

// member is one version of a child or related object.
type member struct {
	*object.Object
	// applied is the fields that this operator still manages.
	applied managed.Set
	// parent is the UID of the object's controller, ours or not, or else that in our label.
	parent types.UID
	// controller names that object. It is empty if nothing but a label ties the two,
	// as after a deletion that orphaned the children.
	controller string
}

// parse reads an object's JSON, which should have its managed fields.
func (f *Families) parse(kind schema.GroupVersionKind, text string) (*member, error) {
	parser := object.Parser{Operator: f.options.Operator, Kind: kind}
	o, err := parser.Parse(text)
	if err != nil {
		return nil, err
	}
	m := &member{Object: o, applied: managed.AppliedBy(string(f.options.Operator), text)}
	m.parent, m.controller = types.UID(o.Label(f.marks.parent)), o.Annotation(f.marks.distant)
	if m.parent == "" {
		m.controller = ""
	}
	// The reference comes first, since controllers copy labels to their own children.
	for _, owner := range m.owners() {
		if owner.Controller != nil && *owner.Controller {
			m.parent, m.controller = owner.UID, fmt.Sprintf("%s %s", owner.Kind, owner.Name)
		}
	}
	return m, nil
}

func (m *member) owners() (owners []metav1.OwnerReference) {
	if text := m.Field(fieldpath.Path{"metadata", "ownerReferences"}); text != "" {
		_ = json.Unmarshal([]byte(text), &owners) // the server has validated them
	}
	return owners
}
