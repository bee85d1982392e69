package children

import (
	"fmt"
	"strconv"

	"github.com/gopf-dev/gopf/internal/children/readiness"
	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/registry"
)

// awaitReady waits for the first of a kind's children that is not ready.
func (c *Call) awaitReady(rules *registry.Child) error {
	for _, m := range c.visible(rules) {
		if m.Deleting { // it was pruned, or is being waited for already
			continue
		}
		switch lacks, err := lacking(rules, m); {
		case err != nil:
			return err
		case lacks != "":
			return waitFor("%s is not ready: %s", ref{rules.GVK.GroupKind(), m.Key()}, lacks)
		}
	}
	return nil
}

// lacking says why a child is not ready, or "".
func lacking(rules *registry.Child, m *member) (lacks string, err error) {
	switch {
	case m == nil:
		return "it does not exist yet", nil
	case m.Deleting:
		return "it is being deleted", nil
	}
	observed, unknown := strconv.ParseInt(m.Field(fieldpath.Path{"status", "observedGeneration"}), 10, 64)
	if unknown == nil && observed < m.Generation {
		return readiness.Unseen, nil
	}
	checks := rules.Checks
	if len(checks) == 0 {
		checks = []registry.Check{func(text string) (string, error) { return readiness.Lacks(rules.GVK.GroupKind(), text) }}
	}
	for _, check := range checks {
		if lacks, err = check(m.JSON()); err != nil {
			return "", fmt.Errorf("cannot tell whether %s is ready: %w", ref{rules.GVK.GroupKind(), m.Key()}, err)
		} else if lacks != "" {
			return lacks, nil
		}
	}
	return "", nil
}
