package call

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/engine/draft"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// Actor runs a resource's Create, Update or Delete, by calling change. Only Create gives an id.
type Actor func(ctx context.Context, info Info, action string, change func() (id string, err error)) (id string, err error)

// Resource is part of registry.Session.
func (c *Call) Resource() registry.ResourceCall { return c.Start.Resource }

// Identity is part of registry.Session.
func (c *Call) Identity() (names.Operator, *registry.Kind, types.NamespacedName, types.UID) {
	return c.setting.Kind.Operator, c.setting.Kind.Kind, c.Object.Key(), c.Object.UID
}

// SetResource is part of registry.Session.
func (c *Call) SetResource(record ledger.Resource) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.resource = &record
}

// Rivals is part of registry.Session.
func (c *Call) Rivals(idOrName string) []registry.Rival {
	return c.host.Rivals(c.ctx, c.Handler, idOrName)
}

// Annotation is part of registry.Session.
func (c *Call) Annotation(key string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if value, set := c.annotated[key]; set {
		return value
	}
	return c.Object.Annotation(key)
}

// Annotate is part of registry.Session.
func (c *Call) Annotate(key, value string) {
	edit, err := draft.NewAnnotation(c.Handler, c.Object, key, value)
	if err != nil {
		c.noteMisuse(err)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.annotated == nil {
		c.annotated = map[string]string{}
	}
	c.annotated[key], c.annotations = value, append(c.annotations, edit)
}

// NewestNudge is part of registry.Session.
func (c *Call) NewestNudge() string {
	return c.host.Latest().Unpacked().Annotation(c.setting.Kind.Operator.Retry())
}

// SetWork is part of registry.Session.
func (c *Call) SetWork(work string, ofState bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.work, c.workOfState = work, ofState
}

// Act is part of registry.Session.
func (c *Call) Act(ctx context.Context, action, about string, change func() (string, error)) (string, error) {
	if c.setting.Actor != nil {
		info := c.info()
		info.About = about
		return c.setting.Actor(ctx, info, action, change)
	}
	return change()
}
