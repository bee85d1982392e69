package finalizer

import "slices"

// With returns a copy of finalizers that holds name, added last if it was missing.
func With(finalizers []string, name string) []string {
	if slices.Contains(finalizers, name) {
		return slices.Clone(finalizers)
	}
	return append(slices.Clip(finalizers), name)
}

// Without returns a copy of finalizers that lacks name, or nil if none is left.
func Without(finalizers []string, name string) []string {
	var rest []string
	for _, other := range finalizers {
		if other != name {
			rest = append(rest, other)
		}
	}
	return rest
}
