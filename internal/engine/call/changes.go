package call

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/engine/draft"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/status"
)

// maxEditRaces ends an Edit that can never win, because its function edits too.
const maxEditRaces = 1000

// gathered is what the handler has asked to be stored, since it was last handed over.
type gathered struct {
	edit        *draft.Edit
	conditions  []metav1.Condition
	results     []draft.Result
	annotations []*draft.Edit
	resource    *ledger.Resource
	// editBase is the version that a new series of edits starts from.
	editBase *object.Object
	// editSerial rises whenever edit is replaced.
	editSerial int
	// edited is the object as the last Edit left it, which may hold new secrets.
	edited jsondoc.Doc
	// lastResult is the last result as it was given.
	lastResult any
}

func (c *Call) takeChanges() draft.Changes {
	c.mu.Lock()
	defer c.mu.Unlock()
	changes := draft.Changes{Conditions: c.conditions, Results: c.results, Resource: c.resource}
	if c.edit != nil {
		changes.Edits = []*draft.Edit{c.edit}
		c.editSerial++
	}
	changes.Edits = append(changes.Edits, c.annotations...)
	c.edit, c.conditions, c.results, c.annotations, c.resource = nil, nil, nil, nil, nil
	return changes
}

// Edit is part of registry.Session. The user's function runs under no lock, so it
// runs again if another of the handler's goroutines edits first.
func (c *Call) Edit(visible any, change func(decoded any)) {
	err := errors.New("the function given to Edit calls Edit or Save: have it do nothing but set fields")
	for range maxEditRaces {
		if won, failure := c.tryEdit(reflect.ValueOf(visible).Elem(), change); won || failure != nil {
			err = failure
			break
		}
	}
	if err != nil {
		c.noteMisuse(fmt.Errorf("edit the object: %w", err))
	}
}

func (c *Call) tryEdit(visible reflect.Value, change func(decoded any)) (won bool, err error) {
	codec, snapshot := c.Handler.Codec, reflect.New(visible.Type())
	c.mu.Lock()
	edit, base, serial := c.edit, c.editBase, c.editSerial
	snapshot.Elem().Set(visible)
	c.mu.Unlock()

	if edit == nil {
		edit = draft.NewEdit(c.Handler, base)
	}
	edit, patch, err := edit.With(change)
	if err != nil {
		return false, err
	}
	shown, err := codec.Encode(snapshot.Interface())
	if err != nil {
		return false, err
	}
	shown = jsondoc.Merge(shown, patch)
	if err := codec.Overwrite(snapshot.Interface(), shown); err != nil {
		return false, err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.editSerial != serial {
		return false, nil
	}
	c.edit, c.edited, c.editSerial = edit, shown, serial+1
	visible.Set(snapshot.Elem())
	return true, nil
}

// SetCondition is part of registry.Session.
func (c *Call) SetCondition(condition metav1.Condition) {
	condition.Message = c.Hide(condition.Message)
	if err := (status.Fields{}).SetCondition(condition, 0, c.setting.Now()); err != nil {
		c.noteMisuse(&registry.PermanentError{Err: fmt.Errorf("set a condition: %w", err)})
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.conditions = append(c.conditions, condition)
}

// SetResult is part of registry.Session.
func (c *Call) SetResult(result any) {
	if err := c.addResult(result); err != nil {
		c.noteMisuse(err)
	}
}

func (c *Call) addResult(value any) error {
	if value == nil {
		return nil
	}
	result, err := draft.NewResult(c.Handler, value)
	if err != nil {
		return &registry.PermanentError{Err: fmt.Errorf("its result cannot be stored: %w", err)}
	}
	if result.IsNil() {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// Results at the root add up key by key; any other replaces the one before.
	if len(c.Handler.ResultPath) > 0 {
		c.results = nil
	}
	c.results, c.lastResult = append(c.results, result), value
	return nil
}

// LastResult is what the handler returned, or last gave to SetResult.
func (c *Call) LastResult() any {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lastResult
}

// Save is part of registry.Session.
func (c *Call) Save(ctx context.Context) error {
	err := c.misused()
	if err == nil {
		err = c.save(ctx, &plan.Save{Changes: c.takeChanges()})
	}
	if err != nil {
		return fmt.Errorf("save %s %s: %w", c.setting.Kind.GVK.Kind, c.Object.Key(), err)
	}
	return nil
}

// OweCleanup returns once the finalizer is stored, and the clean-up of distant children is owed.
func (c *Call) OweCleanup() error { return c.save(c.ctx, &plan.Save{OwesCleanup: true}) }

// save waits for the answer. If ctx ends first, the changes are still stored.
func (c *Call) save(ctx context.Context, save *plan.Save) error {
	answers := make(chan plan.Answer, 1)
	if save.Attempt, save.Answers = c.Attempt, answers; !c.host.Tell(save) {
		return plan.ErrGone
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case answer := <-answers:
		if answer.Err == nil && len(save.Changes.Edits) > 0 {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.editBase = answer.Object
		}
		return answer.Err
	}
}
