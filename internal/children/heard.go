package children

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// HasHeard reports whether a version of an object has reached every store that it will,
// and the handlers that it concerns have been poked. The empty version is its deletion.
func (f *Families) HasHeard(kind schema.GroupKind, key types.NamespacedName, version string, objectLabels labels.Set) bool {
	stores := slices.Clone(f.stores)
	for _, s := range f.demanded.Range {
		stores = append(stores, s.(*store))
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range stores {
		if s.kind.GroupKind() == kind && s.scope.Contains(key.Namespace) && !s.hasHeard(key, version, objectLabels) {
			return false
		}
	}
	return !slices.ContainsFunc(f.followers[ref{kind, key}], func(waiting *follower) bool { return waiting.delayed })
}

func (s *store) hasHeard(key types.NamespacedName, version string, objectLabels labels.Set) bool {
	known := s.at(key)
	switch {
	case version == "" || !s.matcher.Matches(objectLabels):
		return known == nil
	case known == nil: // what we have deleted is out of the view, though a finalizer may keep it
		return s.ahead[key] != nil && slices.ContainsFunc(s.ahead[key].unheard, func(write ownWrite) bool { return write.deleted != "" })
	}
	return !known.OlderThan(version)
}
