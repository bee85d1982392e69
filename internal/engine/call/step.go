package call

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/registry"
)

// maxStepBytes bounds the values of one handler's steps, which live in the ledger.
const maxStepBytes = 16 << 10

// Step is part of registry.Session.
func (c *Call) Step(ctx context.Context, id string, run func() (json.RawMessage, error)) (json.RawMessage, error) {
	if !c.StoresSteps {
		return run()
	}
	c.mu.Lock()
	repeated := c.steps[id]
	c.mu.Unlock()
	if repeated {
		return nil, &registry.PermanentError{Err: errors.New("the id was already used in this call: give each step its own")}
	}
	value, done := c.Steps[id]
	if !done {
		var err error
		if value, err = run(); err != nil {
			return nil, err
		}
		if err := c.checkStep(id, value); err != nil {
			return nil, &registry.PermanentError{Err: err}
		}
		if err := c.save(ctx, &plan.Save{Changes: c.takeChanges(), Step: id, Value: value}); err != nil {
			return nil, err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.steps == nil {
		c.steps = map[string]bool{}
	}
	c.steps[id] = true
	return value, nil
}

func (c *Call) checkStep(id string, value json.RawMessage) error {
	if c.ownSecrets().Within(jsondoc.ParseValue(string(value))) {
		return errors.New("its value holds one of the object's secret values, and would be stored in the ledger: return something else")
	}
	earlier := len(jsondoc.Text(c.Steps))
	c.mu.Lock()
	defer c.mu.Unlock()
	if earlier+c.stepBytes+len(id)+len(value) > maxStepBytes {
		return fmt.Errorf("the values of a handler's steps may take %d bytes in all: return an id rather than the data", maxStepBytes)
	}
	c.stepBytes += len(id) + len(value)
	return nil
}
