package children

import (
	"encoding/json"
	"strings"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/children/managed"
	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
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
	// self is an annotation: a distant child's own name, which gives a copy away. It is
	// no part of the digest, and a child that lacks it is not written for that.
	self string
	// cascade is an annotation on a distant child whose parent is being deleted.
	cascade string
	// plain is an annotation on a child that server-side apply has refused.
	plain string
}

func marksOf(operator names.Operator) marks {
	return marks{
		operator.Key("parent"), operator.Key("parent-name"), operator.Key("declared-by"), operator.Key("applied"),
		operator.Key("child-name"), operator.Key("cascade"), operator.Key("plain"),
	}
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
	// shape stands in for it while the member is packed.
	shape unique.Handle[string]

	tie
	// rival is the other gopf operator whose child this is, if it is not ours.
	rival names.Operator
	// before is the version just before someone took fields from us, if the watch showed that.
	before *object.Object
}

// tie is what an object's owner references and one operator's marks say of its parent.
type tie struct {
	// parent is the UID of the object's controller, ours or not, or else that in the label.
	parent types.UID
	// controller names that object. It is empty if nothing but a label ties the two,
	// as after a deletion that orphaned the children.
	controller string
	// marked is set if the operator itself put its marks on this very object.
	marked bool
}

// parse reads an object's JSON, which should have its managed fields.
func (f *Families) parse(kind schema.GroupVersionKind, text string) (*member, error) {
	operator := f.options.Operator
	o, err := object.Parser{Operator: operator, Kind: kind}.Parse(text)
	if err != nil {
		return nil, err
	}
	m := &member{Object: o, applied: managed.AppliedBy(string(operator), text)}
	if m.tie = m.tieBy(operator, kind, text); m.marked || !strings.Contains(text, parentSuffix) {
		return m, nil
	}
	for key := range m.Labels() {
		if other, isMark := strings.CutSuffix(key, parentSuffix); isMark && other != string(operator) {
			if theirs := m.tieBy(names.Operator(other), kind, text); theirs.marked && theirs.controller != "" {
				m.parent, m.controller, m.rival = theirs.parent, theirs.controller, names.Operator(other)
			}
		}
	}
	return m, nil
}

var parentSuffix = marksOf("").parent

func (m *member) tieBy(operator names.Operator, kind schema.GroupVersionKind, text string) tie {
	marks := marksOf(operator)
	labeled := types.UID(m.Label(marks.parent))
	// A copy may come with managed fields, which then stay ours for whatever it lacks.
	wroteMarks := func(places ...[]string) bool {
		if m.Annotation(marks.applied) != "" {
			places = append(places, []string{"f:annotations", "f:" + marks.applied})
		}
		return managed.Wrote(string(operator), text, append(places, []string{"f:labels", "f:" + marks.parent})...)
	}
	// The reference comes first, since controllers copy labels to their own children.
	for _, owner := range m.owners() {
		if owner.Controller != nil && *owner.Controller {
			return tie{owner.UID, owner.Kind + " " + owner.Name, labeled == owner.UID && wroteMarks([]string{"f:ownerReferences", `k:{"uid":"` + string(labeled) + `"}`})}
		}
	}
	self := m.Annotation(marks.self)
	if labeled == "" || self != "" && self != (ref{kind.GroupKind(), m.Key()}).String() {
		return tie{}
	}
	if self == "" && !wroteMarks() {
		return tie{parent: labeled}
	}
	return tie{labeled, m.Annotation(marks.distant), true}
}

// follows notes the version that came before.
func (m *member) follows(old *member) {
	if old == nil || old.UID != m.UID {
		return
	}
	if m.before = old.before; len(m.applied) < len(old.unpacked().applied) {
		m.before = old.Object
	}
}

func (m *member) owners() (owners []metav1.OwnerReference) {
	if text := m.Field(fieldpath.Path{"metadata", "ownerReferences"}); text != "" {
		_ = json.Unmarshal([]byte(text), &owners) // the server has validated them
	}
	return owners
}

// docBefore decodes the version in before, or is nil.
func (m *member) docBefore() jsondoc.Doc {
	if m.before == nil {
		return nil
	}
	return m.before.Doc()
}
