package registry

import (
	"fmt"
	"strings"
)

// Warning is a registration that has no effect. It is not refused, since programs that
// have it have always run.
type Warning struct{ What, Fix string }

// Warnings lists the options that do nothing where they are given.
func (r *Registry) Warnings() (warnings []Warning) {
	add := func(source Source, what, fix string) {
		warnings = append(warnings, Warning{fmt.Sprintf("%s: %s", source, what), fix})
	}
	for _, s := range r.scopes {
		for _, option := range s.defaults {
			if option.Fits&s.causes == 0 {
				add(s.source, fmt.Sprintf("%s: %s fits none of the handlers of this call to For", s.Kind.GVK.Kind, option.Name),
					fmt.Sprintf("remove it, or give it where there is a handler that it fits (%s)", option.Fits))
			}
		}
	}
	for _, kind := range r.Kinds {
		if kind.Unmatched != KeepUnmatched && len(kind.Handlers) == 0 {
			add(kind.Source, kind.GVK.Kind+" has ReleaseUnmatched or CleanUpUnmatched, but no handler", "remove the option")
		}
		for _, h := range kind.Handlers {
			for _, option := range h.repeated {
				add(h.Source, fmt.Sprintf("handler %q: %s is given twice, and only the last counts", h.ID, option), "give it once, with all its options")
			}
			for _, child := range h.Children {
				// A default is not in vain if some handler can use it.
				usable := h.Cause == Sync || child.isDefault && h.scope.causes&Sync != 0
				if idle := child.syncOptions(); len(idle) > 0 && !usable {
					add(h.Source, fmt.Sprintf("handler %q: Owns %s with %s, which %s handlers ignore", h.ID, child.GVK.Kind, strings.Join(idle, ", "), h.Cause),
						"declare these children in a sync handler, or remove that")
				}
			}
		}
	}
	return warnings
}

// syncOptions names the options that were given and act only in a sync handler.
func (c *Child) syncOptions() (given []string) {
	for _, option := range []struct {
		name  string
		isSet bool
	}{
		{"Recreate", c.Strategy == Recreate},
		{"UpdateOnDelete", c.Strategy == OnDelete},
		{"Rolling", c.Rolling},
		{"AwaitReady", c.AwaitReady},
		{"ReadyCondition or ReadyWhen", len(c.Checks) > 0},
		{"Inherit", c.Inherit != nil},
		{"AdoptMatching (but for objects that it applies by name)", c.AdoptMatching != nil},
	} {
		if option.isSet {
			given = append(given, option.name)
		}
	}
	return given
}
