package children

import (
	"strings"
	"unique"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/children/managed"
	"github.com/gopf-dev/gopf/internal/object"
)

// anyParent stands for the parent's UID, which is all that the managed fields of most siblings differ in.
const anyParent = "\x00"

// packed returns a member in less memory. It needs a large stack, which only the watch's goroutine should grow.
func (s *store) packed(m *member) *member {
	small := *m
	if small.Object = s.packer.Pack(m.Object); small.Object == m.Object {
		return m
	}
	shape := string(m.applied)
	if m.parent != "" {
		shape = strings.ReplaceAll(shape, string(m.parent), anyParent)
	}
	small.applied, small.shape = "", unique.Make(shape)
	small.parent, small.controller = types.UID(strings.Clone(string(m.parent))), strings.Clone(m.controller)
	return &small
}

// unpacked returns a member as it is read outside the store. It keeps nil.
func (m *member) unpacked() *member {
	if m == nil || !m.IsPacked() {
		return m
	}
	plain := *m
	plain.Object, plain.applied = m.Unpacked(), managed.Set(strings.ReplaceAll(m.shape.Value(), anyParent, string(m.parent)))
	return &plain
}

// packChanged runs in the watch's goroutine.
func (s *store) packChanged() {
	for _, key := range s.changed {
		if m := s.at(key); m != nil && s.count >= object.PackFrom {
			s.put(key, s.packed(m))
		}
	}
	s.changed = nil
}
