package engine

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/children"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/engine/cache"
	"github.com/gopf-dev/gopf/internal/engine/call"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/related"
)

// start runs a call beside the loop, which can then store, cancel and answer while it runs.
func (v *visit) start(start *plan.Start) {
	k, e := v.kind, v.kind.engine
	ctx, h := e.running, host{k, v.Entry}
	if start.Graceful {
		ctx = e.calls
	}
	c := call.New(ctx, &k.setting, h, start)
	v.State.calls = append(v.State.calls, c)
	h.run(c, func() plan.Ended {
		defer e.turns.Return(start.Claims)
		e.follows.Drop(h.follower(c))
		for _, other := range e.kinds {
			other.cache.AwaitIndexes()
		}
		if !e.mayCall() { // asked at the last moment, since the process may have been frozen
			return plan.Ended{Attempt: start.Attempt, Err: plan.ErrStopping, Cancelled: plan.ErrStopping, Describe: c.Describe}
		}
		return e.blameDependency(start.Handler, c.Run())
	})
}

func (v *visit) giveUp(effect plan.GiveUp) {
	c, e := v.callOf(effect.Attempt), v.kind.engine
	host{v.kind, v.Entry}.run(c, func() plan.Ended {
		if !e.mayCall() {
			return plan.Ended{Attempt: effect.Attempt}
		}
		return c.GiveUp(e.calls, effect.Err)
	})
}

func (v *visit) callOf(a *plan.Attempt) *call.Call {
	if at := slices.IndexFunc(v.State.calls, func(c *call.Call) bool { return c.Attempt == a }); at >= 0 {
		return v.State.calls[at]
	}
	return nil
}

// host is the call.Host of one object's calls.
type host struct {
	kind  *kind
	entry *cache.Entry[state]
}

func (h host) run(c *call.Call, userCode func() plan.Ended) {
	underWay := &h.kind.engine.underWay
	underWay.add(c, h.kind)
	go func() {
		ended := plan.Ended{Attempt: c.Attempt, Err: errGoexit, Describe: c.Describe}
		defer func() {
			underWay.remove(c)
			h.Tell(ended)
		}()
		ended = userCode()
	}()
}

var errGoexit = errors.New("the handler ended its goroutine, as t.Fatal does: return an error instead")

func (h host) Tell(news plan.News) bool { return h.kind.cache.Tell(h.entry, news) }

func (h host) Latest() *object.Object { return h.kind.cache.Newest(h.entry) }

func (h host) Post(eventType, reason, message string) {
	h.kind.post(h.Latest(), eventType, reason, message)
}

func (h host) Config() *rest.Config { return rest.CopyConfig(h.kind.engine.Config) }

// Rivals has what other replicas stored before this object's last write, since only the watch tells of that.
func (h host) Rivals(ctx context.Context, handler *registry.Handler, idOrName string) []registry.Rival {
	if latest := h.Latest(); h.kind.engine.Sharded {
		_ = wait.PollUntilContextCancel(ctx, drainPoll, true, func(context.Context) (bool, error) { // the call fails by its context
			return h.kind.watcher.Reached(latest.Namespace, latest.ResourceVersion), nil
		})
	}

	return h.kind.cache.Rivals(h.entry, handler, idOrName)
}

func (h host) Memo(valueType reflect.Type) any {
	memos := &h.entry.State.memos
	memos.CompareAndSwap(nil, &sync.Map{})
	memo, _ := memos.Load().LoadOrStore(valueType, reflect.New(valueType).Interface())
	return memo
}

func (h host) Family(c *call.Call) call.Family {
	return h.kind.engine.families.Open(children.Parent{
		Kind: h.kind.registered, Handler: c.Handler, Object: c.Object, Conceal: c.Conceal, HoldFinalizer: c.OweCleanup,
		Warn: func(reason, message string) { h.kind.warn(c.Object, reason, c.Hide(message)) },
	})
}

func (h host) follower(c *call.Call) related.Follower {
	return related.Follower{Kind: h.kind.registered, Key: h.entry.Key, Handler: c.Handler}
}

func (h host) Follow(c *call.Call, o client.Object) error {
	if o.GetName() == "" || o.GetResourceVersion() == "" {
		return fmt.Errorf("cannot follow %q, which lacks a name or a resource version: pass an object as the server returned it", o.GetName())
	}
	kind, err := h.kind.engine.Client.GroupVersionKindFor(o)
	if err != nil {
		return err
	}
	text, err := jsondoc.Encode(o)
	if err != nil {
		return err
	}
	return h.kind.engine.follows.Add(h.follower(c), kind, text)
}

// underWay is the calls whose handlers have not returned.
type underWay struct {
	mu    sync.Mutex
	calls map[*call.Call]*kind
}

func (u *underWay) add(c *call.Call, k *kind) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.calls == nil {
		u.calls = map[*call.Call]*kind{}
	}
	u.calls[c] = k
}

func (u *underWay) remove(c *call.Call) {
	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.calls, c)
}

func (u *underWay) names() (names []string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for c, k := range u.calls {
		names = append(names, fmt.Sprintf("%s on %s %s", c.Handler.ID, k.GVK.Kind, c.Object.Key()))
	}
	return names
}
