package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/engine/writer"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/snapshot"
	"github.com/gopf-dev/gopf/status"
)

// maxStepBytes bounds the values of one handler's steps, which live in the ledger.
const maxStepBytes = 16 << 10

func (c *call) noteMisuse(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.misuse == nil {
		c.misuse = err
	}
}

func (c *call) misused() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.misuse
}

func (c *call) Edit(visible any, change func(decoded any)) {
	c.editMu.Lock()
	defer c.editMu.Unlock()
	if !c.editOpen {
		c.edits, c.editOpen = append(c.edits, writer.NewEdit(c.handler, c.editBase())), true
	}
	codec := c.handler.Codec
	patch, err := c.edits[len(c.edits)-1].Add(change)
	var shown jsondoc.Doc
	if err == nil {
		shown, err = codec.Encode(visible)
	}
	if err == nil {
		shown = jsondoc.Merge(shown, patch)
		c.edited.Store(&shown)
		err = codec.Overwrite(visible, shown)
	}
	if err != nil {
		c.noteMisuse(fmt.Errorf("edit the object: %w", err))
	}
}

// editBase is the version that a new series of edits starts from.
func (c *call) editBase() *object.Object {
	if c.saved == nil {
		return c.seen
	}
	return c.saved
}

func (c *call) SetCondition(condition metav1.Condition) {
	condition.Message = c.secrets().Hide(condition.Message)
	if err := (status.Fields{}).SetCondition(condition, 0, c.kind.engine.Now()); err != nil {
		c.noteMisuse(&registry.PermanentError{Err: fmt.Errorf("set a condition: %w", err)})
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.conditions = append(c.conditions, condition)
}

func (c *call) SetResult(result any) {
	if err := c.addResult(result); err != nil {
		c.noteMisuse(err)
	}
}

func (c *call) addResult(value any) error {
	if value == nil || c.dropResult {
		return nil
	}
	result, err := writer.NewResult(c.handler, value)
	if err != nil {
		return &registry.PermanentError{Err: fmt.Errorf("its result cannot be stored: %w", err)}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// Results at the root add up key by key; any other replaces the one before.
	if len(c.handler.ResultPath) > 0 && !result.IsNil() {
		c.results = nil
	}
	c.results = append(c.results, result)
	return nil
}

func (c *call) hasChanges() bool {
	c.mu.Lock()
	results := len(c.results)
	c.mu.Unlock()
	return results > 0 || c.hasEdits()
}

func (c *call) hasEdits() bool {
	c.editMu.Lock()
	defer c.editMu.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.edits)+len(c.conditions) > 0
}

// flush writes the call's edits and hands the rest to the draft. After an error
// it can be called again; what was refused is not tried twice.
func (c *call) flush(ctx context.Context, to store) error {
	c.editMu.Lock()
	defer c.editMu.Unlock()
	if c.dropChanges {
		c.edits = nil
	}
	c.editOpen = false
	for len(c.edits) > 0 {
		err := to.writeEdit(ctx, c, c.edits[0])
		if _, refused := errors.AsType[*writer.RefusedError](err); err == nil || refused {
			c.edits = c.edits[1:]
		}
		if err != nil {
			return err
		}
		c.saved = to.currentDraft().View()
	}
	c.mu.Lock()
	draft, conditions, results := to.currentDraft(), c.conditions, c.results
	c.conditions, c.results = nil, nil
	c.mu.Unlock()
	if c.dropChanges {
		return nil
	}
	var err error
	for _, result := range results {
		err = errors.Join(err, draft.SetResult(c.handler, result))
	}
	for _, condition := range conditions {
		err = errors.Join(err, draft.SetCondition(c.handler.ID, condition, c.generation(draft)))
	}
	if err != nil {
		return &writer.RefusedError{Author: c.handler.ID, Err: err}
	}
	return nil
}

// generation is the one that the handler's conditions speak of.
func (c *call) generation(draft *writer.Draft) int64 {
	base := draft.Base()
	if c.handler.Cause == registry.Daemon || c.attempt != nil && c.attempt.Left.Essence == base.Essence() {
		return base.Generation
	}
	return c.seen.Generation
}

func (c *call) Save(ctx context.Context) error {
	err := c.misused()
	if err == nil {
		err = c.store.save(ctx, c)
	}
	if err != nil {
		return fmt.Errorf("save %s %s: %w", c.kind.GVK.Kind, c.life.key, err)
	}
	return nil
}

func (c *call) Latest() (any, error) { return c.handler.Codec.Decode(c.kind.newest(c.life).JSON()) }

func (k *kind) newest(l *life) *object.Object {
	k.mu.Lock()
	defer k.mu.Unlock()
	return l.object
}

func (c *call) Event(eventType, reason, message string) {
	if eventType != corev1.EventTypeNormal && eventType != corev1.EventTypeWarning {
		c.request.Log.Error(fmt.Errorf("%q is not a type of Event: use \"Normal\" or \"Warning\"", eventType), "Posting the Event as a warning")
		eventType = corev1.EventTypeWarning
	}
	c.kind.post(c.seen, eventType, reason, c.secrets().Hide(message))
}

// keySpace is the namespace of idempotency keys. Changing it would change every key.
var keySpace = uuid.NewSHA1(uuid.NameSpaceDNS, []byte("gopf.dev"))

func (c *call) IdempotencyKey() string {
	id, salt := c.handler.ID, snapshot.SaltOf(c.kind.engine.Name, c.seen.UID)
	if len(c.handler.Formerly) > 0 {
		id = c.handler.Formerly[0]
	}
	var work string
	switch {
	case c.attempt != nil:
		work = c.attempt.Key(salt)
	case c.handler.Cause == registry.Event:
		work = string(c.request.Event) + " " + c.seen.ResourceVersion
	}
	return uuid.NewSHA1(keySpace, []byte(strings.Join([]string{string(salt), id, work}, "\n"))).String()
}

func (c *call) Step(ctx context.Context, id string, run func() (json.RawMessage, error)) (json.RawMessage, error) {
	p, kept := c.store.(*pass)
	if !kept || c.attempt == nil { // nothing will retry the call from a record
		return run()
	}
	c.mu.Lock()
	repeated := c.steps[id]
	c.mu.Unlock()
	if repeated {
		return nil, &registry.PermanentError{Err: errors.New("the id was already used in this call: give each step its own")}
	}
	p.mu.Lock()
	value, done := c.attempt.Step(id)
	used := c.attempt.StepBytes()
	p.mu.Unlock()
	if !done {
		var err error
		if value, err = run(); err != nil {
			return nil, err
		}
		if err := c.checkStep(value, used+len(id)); err != nil {
			return nil, &registry.PermanentError{Err: err}
		}
		if err := p.finishStep(ctx, c, id, value); err != nil {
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

func (c *call) checkStep(value json.RawMessage, used int) error {
	if used+len(value) > maxStepBytes {
		return fmt.Errorf("the values of a handler's steps may take %d bytes in all: return an id rather than the data", maxStepBytes)
	}
	if c.secrets().Within(jsondoc.ParseValue(string(value))) {
		return errors.New("its value holds one of the object's secret values, and would be stored in the ledger: return something else")
	}
	return nil
}

func (c *call) Memo(valueType reflect.Type) any {
	c.kind.mu.Lock()
	defer c.kind.mu.Unlock()
	more := c.life.rare()
	if more.memos == nil {
		more.memos = map[reflect.Type]any{}
	}
	if more.memos[valueType] == nil {
		more.memos[valueType] = reflect.New(valueType).Interface()
	}
	return more.memos[valueType]
}
