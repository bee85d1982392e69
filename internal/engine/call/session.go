package call

import (
	"fmt"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/registry"
)

func (c *Call) noteMisuse(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.misuse == nil {
		c.misuse = err
	}
}

func (c *Call) misused() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.misuse
}

// Latest is part of registry.Session.
func (c *Call) Latest() (any, error) { return c.Handler.Codec.Decode(c.host.Latest().JSON()) }

// Event is part of registry.Session.
func (c *Call) Event(eventType, reason, message string) {
	if eventType != corev1.EventTypeNormal && eventType != corev1.EventTypeWarning {
		c.request.Log.Error(fmt.Errorf("%q is not a type of Event: use \"Normal\" or \"Warning\"", eventType), "Posting the Event as a warning")
		eventType = corev1.EventTypeWarning
	}
	c.host.Post(eventType, reason, c.Hide(message))
}

// IdempotencyKey is part of registry.Session.
func (c *Call) IdempotencyKey() string {
	c.mu.Lock()
	work, ofState := c.work, c.workOfState
	c.mu.Unlock()
	return c.Key(work, ofState)
}

// Now is part of registry.Session.
func (c *Call) Now() time.Time { return c.setting.Now() }

// Memo is part of registry.Session.
func (c *Call) Memo(valueType reflect.Type) any { return c.host.Memo(valueType) }

// Config is part of registry.Session.
func (c *Call) Config() *rest.Config { return c.host.Config() }

// Family is part of registry.Session.
func (c *Call) Family() registry.Family {
	c.openFamily.Do(func() { c.family = c.host.Family(c) })
	return c.family
}

// Follow is part of registry.Session.
func (c *Call) Follow(o client.Object) error {
	if c.Handler.Cause != registry.Sync {
		return fmt.Errorf("only a sync handler can follow objects, not a %s handler: use OnSync", c.Handler.Cause)
	}
	return c.host.Follow(c, o)
}

// ResyncAfter is part of registry.Session.
func (c *Call) ResyncAfter(d time.Duration) {
	if c.Handler.Cause != registry.Sync {
		c.noteMisuse(&registry.PermanentError{Err: fmt.Errorf("ResyncAfter is for sync handlers, not %s handlers: use OnSync or OnTimer", c.Handler.Cause)})
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if d = max(d, 1); c.resync == 0 || d < c.resync {
		c.resync = d
	}
}
