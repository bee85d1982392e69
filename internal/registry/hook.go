package registry

import "context"

// Stage is when an operator-level function is called.
type Stage string

// The stages.
const (
	Startup Stage = "start-up"
	Cleanup Stage = "clean-up"
	Probe   Stage = "probe"
	Lead    Stage = "leader"
)

// Hook is a function of the whole operator rather than of an object.
type Hook struct {
	ID    string
	Stage Stage
	Func  func(context.Context) error
}

// AddHook registers an operator-level function.
func (r *Registry) AddHook(source Source, stage Stage, id string, fn func(context.Context) error) {
	if err := CheckID(id); err != nil {
		r.Mistake(source, "%s handler: %w", stage, err)
	}
	if fn == nil {
		r.Mistake(source, "%s handler %q: its function is nil", stage, id)
	}
	for _, other := range r.HooksAt(stage) {
		if other.ID == id {
			r.Mistake(source, "%s handler %q: the id is already used: choose another", stage, id)
		}
	}
	r.Hooks = append(r.Hooks, &Hook{id, stage, fn})
}

// HooksAt returns the hooks of one stage, in the order of their registration.
func (r *Registry) HooksAt(stage Stage) (hooks []*Hook) {
	for _, hook := range r.Hooks {
		if hook.Stage == stage {
			hooks = append(hooks, hook)
		}
	}
	return hooks
}

// Call runs the hook, and turns a panic into an error.
func (h *Hook) Call(ctx context.Context) (err error) {
	defer Recover("the "+string(h.Stage)+" handler "+h.ID, &err)
	return h.Func(ctx)
}
