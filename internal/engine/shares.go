package engine

import (
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/engine/metrics"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/kube/shard"
	"github.com/gopf-dev/gopf/internal/registry"
)

// stuckPause is how long a share that could not be handed over stays open before another try.
const stuckPause = 5 * time.Minute

// Shares is a sharded engine as the lease.Workload of its replica.
type Shares struct {
	engine  *Engine
	holding shard.Holding
	metrics metrics.Shares
	// closedAt is when each share was closed, or nil while it is open.
	closedAt [shard.Count]atomic.Pointer[time.Time]
	// Only the replica's goroutine has these.
	closed     shard.Set
	stuckUntil [shard.Count]time.Time
}

// Shares is nil unless the engine is Sharded.
func (e *Engine) Shares() *Shares { return e.shares }

func (e *Engine) holding() *shard.Holding {
	if e.shares == nil {
		return nil
	}
	return &e.shares.holding
}

// isCachedWhole reports whether a replica needs to see other replicas' objects of a kind.
func isCachedWhole(kind *registry.Kind) bool {
	return len(kind.Indexes)+len(kind.Observers)+len(kind.Requirements()) > 0 || kind.Required || kind.HasResources()
}

// handover says how far an object's share is on its way to another replica.
func (e *Engine) handover(uid types.UID) plan.Handover {
	if e.shares == nil {
		return plan.Staying
	}
	switch closedAt := e.shares.closedAt[shard.Of(uid)].Load(); {
	case closedAt == nil:
		return plan.Staying
	case time.Since(*closedAt) < e.Grace:
		return plan.Draining
	}
	return plan.Overstayed
}

// Gain lists the kinds anew. The objects of the new shares are handled once that is through.
func (s *Shares) Gain(shares shard.Set) {
	for share := range shares.All() {
		s.closedAt[share].Store(nil)
	}
	s.holding.Gain(shares)
	s.metrics.Held.Add(float64(shares.Len()))
	s.metrics.Gained.Add(float64(shares.Len()))
	for _, k := range s.engine.kinds {
		for _, w := range k.watchers() {
			if len(k.Handlers) > 0 {
				w.Relist()
			}
		}
	}
	s.engine.families.Reshare()
}

// Close is part of lease.Workload.
func (s *Shares) Close(shares shard.Set) {
	reopened, now := s.closed.Without(shares), time.Now()
	for share := range shares.Without(s.closed).All() {
		s.closedAt[share].Store(&now)
	}
	for share := range reopened.All() {
		s.closedAt[share].Store(nil)
	}
	s.closed = shares
	for _, k := range s.engine.kinds {
		k.cache.WakeShares(reopened, false)
		k.cache.WakeShares(shares, true) // to end daemons, and calls that have overstayed
	}
}

// Busy is part of lease.Workload.
func (s *Shares) Busy() (busy shard.Set) {
	for _, k := range s.engine.kinds {
		busy = busy.With(k.cache.BusyShares())
	}
	return busy
}

// Stuck is part of lease.Workload.
func (s *Shares) Stuck(busy shard.Set) (stuck shard.Set) {
	now, found := time.Now(), 0
	for share := range busy.All() {
		if s.closed.Has(share) && now.Sub(*s.closedAt[share].Load()) >= s.engine.Grace+storeGrace {
			s.stuckUntil[share], found = now.Add(stuckPause), found+1
		}
		if now.Before(s.stuckUntil[share]) {
			stuck.Add(share)
		}
	}
	if found > 0 {
		s.engine.Log.Info("Keeping shares in which a handler ignores its context, or an outcome cannot be stored", "shares", found)
	}
	return stuck
}

// Drop leaves the shares closed, until they are gained again.
func (s *Shares) Drop(shares shard.Set) {
	e := s.engine
	s.holding.Lose(shares)
	s.closed = s.closed.Without(shares)
	s.metrics.Held.Sub(float64(shares.Len()))
	s.metrics.GivenUp.Add(float64(shares.Len()))
	for _, k := range e.kinds {
		for _, entry := range k.cache.Drop(shares, isCachedWhole(k.registered)) {
			k.unaccount(&entry.State)
			k.forget(entry.Key)
		}
	}
	if e.queue.Load() != nil && !e.isStopping() {
		e.families.Reshare()
	}
}
