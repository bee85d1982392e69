package operator

// Apply is what a runtime.Option holds, by embedding it.
type Apply func(*Settings)

func (a *Apply) set(apply Apply) { *a = apply }

// NewOption makes a runtime.Option, for the packages beneath runtime.
func NewOption[Option any, Pointer interface {
	*Option
	set(Apply)
}](apply Apply) (option Option) {
	Pointer(&option).set(apply)
	return option
}
