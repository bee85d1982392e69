package handler

import (
	"fmt"

	"github.com/gopf-dev/gopf/internal/registry"
)

// Guest says that the kind's status belongs to another controller. The operator
// then keeps its ledger in an annotation and adds no condition. For [For] only.
func Guest() Option {
	return kindOption("Guest", func(s *registry.Scope) error {
		s.Kind.Guest = true
		return nil
	})
}

// Selector has the API server send only objects with matching labels, so that no
// others are cached. An object that holds the operator's finalizer stays in sight
// when it stops matching. For [For] only.
func Selector(labels string) Option {
	return kindOption("Selector", func(s *registry.Scope) error {
		selector, err := parseSelector(labels)
		switch {
		case err != nil || selector.Empty():
		case s.Kind.Selector != nil && s.Kind.Selector.String() != selector.String():
			err = fmt.Errorf("the kind already has the selector %q: give it one Selector, and narrow handlers with Labels", s.Kind.Selector)
		default:
			s.Kind.Selector = selector
		}
		return err
	})
}

// Sensitive treats the values at these paths like a Secret's: the operator keeps
// them out of its ledger, its log and its Events. For [For] only.
func Sensitive(paths ...string) Option {
	return kindOption("Sensitive", func(s *registry.Scope) error {
		parsed, err := registry.ParsePaths(paths)
		s.Kind.Sensitive = append(s.Kind.Sensitive, parsed...)
		return err
	})
}

// ReleaseUnmatched removes the finalizer and ledger from an object that no handler
// matches any more, and calls no delete handler. If it matches again, it is
// created anew. For [For] only.
func ReleaseUnmatched() Option { return whenUnmatched("ReleaseUnmatched", registry.Release) }

// CleanUpUnmatched is [ReleaseUnmatched], but runs the delete handlers first.
func CleanUpUnmatched() Option { return whenUnmatched("CleanUpUnmatched", registry.CleanUpAndRelease) }

func whenUnmatched(name string, choice registry.Unmatched) Option {
	return kindOption(name, func(s *registry.Scope) error {
		if s.Kind.Unmatched != registry.KeepUnmatched && s.Kind.Unmatched != choice {
			return fmt.Errorf("%s has both ReleaseUnmatched and CleanUpUnmatched: keep one", s.Kind.GVK.Kind)
		}
		s.Kind.Unmatched = choice
		return nil
	})
}
