// Package solo stands in for the engine and the cluster around one call, and keeps what it asked for.
package solo

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/children"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/engine/call"
	"github.com/gopf-dev/gopf/internal/engine/draft"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/status"
)

// Host is one call's call.Host.
type Host struct {
	family *Family
	now    func() time.Time
	memos  sync.Map

	mu sync.Mutex
	// object has the changes that have been stored.
	object *object.Object
	// Events has "type reason message" for each Event.
	Events []string
}

// NewHost prepares for a call on an object.
func NewHost(o *object.Object, family *Family, now func() time.Time) *Host {
	return &Host{object: o, family: family, now: now}
}

// Store makes changes to the object, as a server that keeps everything would.
func (h *Host) Store(changes draft.Changes) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, edit := range changes.Edits {
		h.object = h.object.Patched(edit.Patch())
	}
	if len(changes.Results)+len(changes.Conditions) == 0 {
		return nil
	}
	var err error
	fields := status.Fields(h.object.Status())
	for _, result := range changes.Results {
		err = errors.Join(err, result.SetIn(fields, h.family.Handler))
	}
	for _, condition := range changes.Conditions {
		err = errors.Join(err, fields.SetCondition(condition, h.object.Generation, h.now()))
	}
	if err != nil {
		return &registry.PermanentError{Err: err}
	}
	h.object = h.object.WithStatus(jsondoc.Doc(fields))
	return nil
}

// Tell is part of call.Host.
func (h *Host) Tell(news plan.News) bool {
	if save, isSave := news.(*plan.Save); isSave {
		err := h.Store(save.Changes)
		save.Answers <- plan.Answer{Save: save, Object: h.Latest(), Err: err}
	}
	return true
}

// Latest is part of call.Host.
func (h *Host) Latest() *object.Object {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.object
}

// Post is part of call.Host.
func (h *Host) Post(eventType, reason, message string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.Events = append(h.Events, eventType+" "+reason+" "+message)
}

// Memo is part of call.Host.
func (h *Host) Memo(valueType reflect.Type) any {
	memo, _ := h.memos.LoadOrStore(valueType, reflect.New(valueType).Interface())
	return memo
}

// Family is part of call.Host.
func (h *Host) Family(c *call.Call) call.Family {
	h.family.offline = children.NewOffline(h.family.Options, children.Parent{Object: c.Object, Conceal: c.Conceal}, h.family.Schemas)
	return h.family
}

// Follow is part of call.Host. There is no later call for a change to cause.
func (*Host) Follow(*call.Call, client.Object) error { return nil }

// Rivals is part of call.Host. There are no other objects.
func (*Host) Rivals(context.Context, *registry.Handler, string) []registry.Rival { return nil }

// Config is part of call.Host.
func (*Host) Config() *rest.Config { return NoCluster() }

// NoCluster returns a config whose every request fails without being sent.
func NoCluster() *rest.Config { return &rest.Config{Host: "127.0.0.1", Transport: refuser{}} }

type refuser struct{}

func (refuser) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, errors.New("operatortest.Invoke has no cluster: set Input.Client, or use operatortest.Start")
}
