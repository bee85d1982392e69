package engine

import (
	"fmt"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/related"
)

func (e *Engine) newFollows() *related.Set {
	return related.New(related.Options{Operator: e.Name, Cluster: e.cluster, Scope: e.Scope, Log: e.Log, Poke: e.poke})
}

func (c *call) follower() related.Follower {
	return related.Follower{Kind: c.kind.Kind, Key: c.life.key, Handler: c.handler}
}

func (c *call) Config() *rest.Config { return rest.CopyConfig(c.kind.engine.Config) }

func (c *call) Follow(o client.Object) error {
	if c.handler.Cause != registry.Sync {
		return fmt.Errorf("only a sync handler can follow objects, not a %s handler: use OnSync", c.handler.Cause)
	}
	if o.GetName() == "" || o.GetResourceVersion() == "" {
		return fmt.Errorf("cannot follow %q, which lacks a name or a resource version: pass an object as the server returned it", o.GetName())
	}
	kind, err := c.kind.engine.Client.GroupVersionKindFor(o)
	if err != nil {
		return err
	}
	text, err := jsondoc.Encode(o)
	if err != nil {
		return err
	}
	return c.kind.engine.follows.Add(c.follower(), kind, text)
}

func (c *call) ResyncAfter(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.handler.Cause != registry.Sync {
		c.noteMisuse(&registry.PermanentError{Err: fmt.Errorf("ResyncAfter is for sync handlers, not %s handlers: use OnSync or OnTimer", c.handler.Cause)})
	} else if d = max(d, minDelay); c.resync == 0 || d < c.resync {
		c.resync = d
	}
}

func (c *call) resyncDelay() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.resync
}
