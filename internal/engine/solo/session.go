// Package solo calls one handler with no cluster, and keeps what it asked for. The
// rules for edits, results and manifests are those of the engine's own packages.
package solo

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"sync"
	"time"

	"github.com/google/uuid"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/engine/writer"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/status"
)

// Session is one call's registry.Session.
type Session struct {
	handler *registry.Handler
	seen    *object.Object
	family  *Family

	mu    sync.Mutex
	edit  *writer.Edit
	memos map[reflect.Type]any
	// misuse is the first error of a method that cannot return one.
	misuse error

	// Doc is the object with the call's edits, conditions and results.
	Doc    jsondoc.Doc
	Result any
	Events []string
	// Resync is the shortest delay given to ResyncAfter, or 0.
	Resync time.Duration
}

// NewSession prepares a call of h on an object.
func NewSession(h *registry.Handler, seen *object.Object, family *Family) *Session {
	return &Session{handler: h, seen: seen, family: family, edit: writer.NewEdit(h, seen), memos: map[reflect.Type]any{}, Doc: seen.Doc()}
}

// Run makes the call, and returns its error.
func (s *Session) Run(ctx context.Context, call *registry.Call) (err error) {
	defer registry.Recover("the handler", &err)
	call.Session = s
	result, err := s.handler.Func(ctx, call)
	if err == nil && s.misuse == nil {
		s.SetResult(result)
	}
	if err == nil && s.misuse == nil && call.OnSuccess != nil {
		call.OnSuccess()
	}
	return cmp.Or(err, s.misuse)
}

// change runs fn under the lock, and keeps its error for the end of the call.
func (s *Session) change(what string, fn func() error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := fn(); err != nil && s.misuse == nil {
		s.misuse = fmt.Errorf("%s: %w", what, err)
	}
}

func (s *Session) changeStatus(fn func(status.Fields) error) error {
	fields := status.Fields(jsondoc.Merge(nil, jsondoc.Child(s.Doc, "status")))
	if fields == nil {
		fields = status.Fields{}
	}
	if err := fn(fields); err != nil {
		return &registry.PermanentError{Err: err}
	}
	s.Doc["status"] = jsondoc.Doc(fields)
	return nil
}

// Edit is part of registry.Session.
func (s *Session) Edit(visible any, change func(decoded any)) {
	s.change("edit the object", func() error {
		patch, err := s.edit.Add(change)
		if err != nil {
			return err
		}
		shown, err := s.handler.Codec.Encode(visible)
		if err != nil {
			return err
		}
		s.Doc = jsondoc.Merge(s.Doc, patch)
		return s.handler.Codec.Overwrite(visible, jsondoc.Merge(shown, patch))
	})
}

// SetCondition is part of registry.Session.
func (s *Session) SetCondition(condition metav1.Condition) {
	s.change("set a condition", func() error {
		return s.changeStatus(func(fields status.Fields) error { return fields.SetCondition(condition, s.seen.Generation, time.Now()) })
	})
}

// SetResult is part of registry.Session.
func (s *Session) SetResult(value any) {
	s.change("its result cannot be stored", func() error {
		result, err := writer.NewResult(s.handler, value)
		if err != nil {
			return &registry.PermanentError{Err: err}
		}
		if result.IsNil() {
			return nil
		}
		s.Result = value
		return s.changeStatus(func(fields status.Fields) error { return fields.SetResult(value, s.handler.ResultPath...) })
	})
}

// Save is part of registry.Session. Changes take effect at once, so it has nothing to write.
func (s *Session) Save(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.misuse
}

// Latest is part of registry.Session.
func (s *Session) Latest() (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.handler.Codec.Decode(jsondoc.Text(s.Doc))
}

// Event is part of registry.Session.
func (s *Session) Event(eventType, reason, message string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Events = append(s.Events, eventType+" "+reason+" "+message)
}

// Redact is part of registry.Session. Nothing is stored, so there is nothing to mask.
func (*Session) Redact([]string) {}

// IdempotencyKey is part of registry.Session. It is not the key that an operator would give.
func (s *Session) IdempotencyKey() string {
	return uuid.NewSHA1(uuid.NameSpaceOID, []byte(s.handler.ID+"\n"+s.seen.Key().String()+"\n"+string(s.seen.UID))).String()
}

// Step is part of registry.Session. No step has a stored value.
func (*Session) Step(_ context.Context, _ string, run func() (json.RawMessage, error)) (json.RawMessage, error) {
	return run()
}

// Memo is part of registry.Session.
func (s *Session) Memo(valueType reflect.Type) any {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.memos[valueType] == nil {
		s.memos[valueType] = reflect.New(valueType).Interface()
	}
	return s.memos[valueType]
}

// Follow is part of registry.Session. There is no later call for a change to cause.
func (s *Session) Follow(client.Object) error { return s.family.checkSync("Follow") }

// ResyncAfter is part of registry.Session.
func (s *Session) ResyncAfter(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Resync = min(cmp.Or(s.Resync, d), d)
}

// Config is part of registry.Session.
func (*Session) Config() *rest.Config { return NoCluster() }

// NoCluster returns a config whose every request fails without being sent.
func NoCluster() *rest.Config { return &rest.Config{Host: "127.0.0.1", Transport: refuser{}} }

type refuser struct{}

func (refuser) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, errors.New("operatortest.Invoke has no cluster: set Input.Client, or use operatortest.Start")
}

// Family is part of registry.Session.
func (s *Session) Family() registry.Family { return s.family }
