package registry

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/object/names"
)

// Option changes either a handler or a kind.
type Option struct {
	// Name is the function that made the option, for messages.
	Name string
	// Fits are the causes that OnHandler makes sense for.
	Fits      Cause
	OnHandler func(*Handler) error
	// Individual options cannot be a kind's default.
	Individual bool
	OnKind     func(*Scope) error
}

var errZeroOption = errors.New("an Option is empty: make options with this package's functions")

func (o Option) applyTo(h *Handler) error {
	switch {
	case o.OnKind != nil:
		return errors.New("it applies to a whole kind: pass it to handler.For")
	case o.OnHandler == nil:
		return errZeroOption
	case o.Fits&h.Cause == 0:
		return fmt.Errorf("it has no meaning for %s handlers: remove it (it fits: %s)", h.Cause, o.Fits)
	}
	return o.OnHandler(h)
}

func (s *Scope) addDefault(o Option) error {
	switch {
	case o.OnKind != nil:
		return o.OnKind(s)
	case o.OnHandler == nil:
		return errZeroOption
	case o.Individual:
		return errors.New("it cannot be a default: pass it to one handler")
	}
	s.defaults = append(s.defaults, o)
	return o.OnHandler(&Handler{Codec: s.Codec, Cause: o.Fits & -o.Fits})
}

// ParsePaths reads one or more field paths.
func ParsePaths(texts []string) ([]fieldpath.Path, error) {
	if len(texts) == 0 {
		return nil, errors.New("name at least one path, such as \"spec.size\"")
	}
	paths := make([]fieldpath.Path, len(texts))
	for i, text := range texts {
		var err error
		if paths[i], err = fieldpath.Parse(text); err != nil {
			return nil, err
		}
	}
	return paths, nil
}

// Watch narrows an update handler to paths, in addition to any it has.
func (h *Handler) Watch(texts ...string) error {
	paths, err := ParsePaths(texts)
	for _, path := range paths {
		if changesWithEveryWrite(path) {
			return fmt.Errorf("%s changes with the operator's own writes, so the handler would never rest: name a path that people edit", path)
		}
		if !slices.ContainsFunc(h.Fields, func(had fieldpath.Path) bool { return slices.Equal(had, path) }) {
			h.Fields = append(h.Fields, path)
		}
	}
	return err
}

func changesWithEveryWrite(path fieldpath.Path) bool {
	if path[0] != "metadata" {
		return path.Within(fieldpath.Path{"status", names.StatusField})
	}
	return len(path) == 1 || slices.Contains([]string{"resourceVersion", "generation", "managedFields"}, path[1]) ||
		len(path) == 3 && path[1] == "annotations" && names.IsKey(path[2])
}

// PlaceResult says where in status the handler's result goes.
func (h *Handler) PlaceResult(text string) error {
	path, err := fieldpath.Parse(text)
	switch {
	case err != nil:
		return err
	case path[0] != "status":
		return fmt.Errorf("%s is outside status: use \"status\" or a path below it, and Edit for anything else", path)
	case len(path) > 1 && slices.Contains(reservedKeys, path[1]):
		return fmt.Errorf("status.%s is kept by the operator: choose another path", path[1])
	}
	h.ResultPath, h.ResultPlaced = path[1:], true
	return nil
}

// AddTransition makes an update handler watch a path and test one side of its change.
func (h *Handler) AddTransition(text string, onOld bool, value any) error {
	condition, err := NewFieldCondition(text, value)
	if err != nil {
		return err
	}
	h.Transitions = append(h.Transitions, Transition{Path: condition.Path, OnOld: onOld, Want: condition.Want})
	return h.Watch(text)
}
