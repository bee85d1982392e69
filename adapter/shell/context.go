package shell

import (
	"context"
	"errors"

	k8sruntime "k8s.io/apimachinery/pkg/runtime"
)

type contextType string

const (
	scheduled       contextType = "Schedule"
	synchronization contextType = "Synchronization"
	event           contextType = "Event"
	group           contextType = "Group"
	validating      contextType = "Validating"
	mutating        contextType = "Mutating"
	conversion      contextType = "Conversion"
)

// bindingContext is one element of the file at BINDING_CONTEXT_PATH.
type bindingContext struct {
	Binding    string      `json:"binding"`
	Type       contextType `json:"type,omitempty"`
	GroupName  string      `json:"groupName,omitempty"`
	WatchEvent string      `json:"watchEvent,omitempty"`
	item
	Objects     []item            `json:"objects,omitzero"`
	Snapshots   map[string][]item `json:"snapshots,omitempty"`
	FromVersion string            `json:"fromVersion,omitempty"`
	ToVersion   string            `json:"toVersion,omitempty"`
	Review      k8sruntime.Object `json:"review,omitempty"`
	legacyResource
}

// contextOf needs the session's lock.
func (s *session) contextOf(t task, snapshots map[string][]item) bindingContext {
	c := bindingContext{Binding: t.name, Type: t.kind, Snapshots: snapshots}
	switch {
	case t.hook.legacy:
		return legacyContext(t)
	case t.group != "":
		c.Type, c.GroupName = group, t.group
	case t.kind == synchronization:
		c.Objects = s.snapshot(t.view)
	case t.kind == event:
		c.WatchEvent, c.item = t.watchEvent, t.item
	}
	return c
}

// snapshots needs the session's lock.
func (s *session) snapshots(b *binding) map[string][]item {
	snapshots := map[string][]item{}
	for _, source := range b.snapshots {
		snapshots[source.name] = append(s.snapshot(s.views[source]), snapshots[source.name]...)
	}
	return snapshots
}

// review runs a webhook's hook at once, past the queues. It logs a failure, whose
// cause may quote the hook's output and is not for whoever made the request.
func (a *adapter) review(ctx context.Context, b *binding, c bindingContext, readAnswer func(runFiles) error) (err error) {
	s := a.session.Load()
	if s == nil {
		return errors.New("the operator is still starting")
	}
	log := s.log.WithValues("hook", b.hook.name, "binding", b.name)
	defer func() {
		if err != nil {
			log.Error(err, "Hook failed; refusing the request")
		}
	}()
	if !s.awaitViews(ctx, b.snapshots) {
		return errors.New("the objects for its snapshots are not listed yet")
	}
	s.mu.Lock()
	c.Binding, c.Snapshots = b.name, s.snapshots(b)
	s.mu.Unlock()
	return s.run(ctx, log, b.hook, []bindingContext{c}, readAnswer)
}
