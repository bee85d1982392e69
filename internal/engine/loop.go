package engine

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/engine/cache"
	"github.com/gopf-dev/gopf/internal/engine/call"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/engine/write"
	"github.com/gopf-dev/gopf/internal/kube"
)

// state is what the engine keeps for one object.
type state struct {
	life plan.Life
	// calls holds those that have started and are not reported yet.
	calls []*call.Call
	// marks are what the object adds to the metrics.
	marks []plan.Mark
	// memos holds a value for each type. Unlike the rest, it is the calls' to use.
	memos atomic.Pointer[sync.Map]
}

// visit is one turn of a worker with an object.
type visit struct {
	*cache.Visit[state]
	kind *kind
	// resource is nil while the kind is not served.
	resource *kube.Resource
	// news is what has come of the effects since the last step.
	news []plan.News
}

// visit sees to everything under one name, and returns when to come back.
func (k *kind) visit(key types.NamespacedName) (wake time.Time) {
	for {
		turn := k.cache.Begin(key)
		if turn == nil {
			return time.Time{}
		}
		if rest, stays := (&visit{Visit: turn, kind: k}).loop(); stays {
			return rest.Wake
		}
	}
}

// loop hands the planner news and carries out its effects, until one of them ends the visit.
func (v *visit) loop() (_ plan.Rest, stays bool) {
	k := v.kind
	var effects []plan.Effect
	for {
		v.resource = k.resource()
		effects = v.State.life.Step(k.Kind, v.Take(v.news), v.world(), effects[:0])
		v.news = v.news[:0]
		for _, effect := range effects {
			switch effect := effect.(type) {
			case plan.Rest:
				v.account(effect)
				v.End(effect)
				for _, d := range effect.Awaits {
					k.engine.monitors[d].Await(item{k, v.Key})
				}
				return effect, true
			case plan.Forget:
				if k.unaccount(&v.State); v.Forget() {
					k.forget(v.Key)
					return plan.Rest{}, false
				}
			default:
				v.carryOut(effect)
			}
		}
	}
}

func (v *visit) carryOut(effect plan.Effect) {
	k, ctx := v.kind, v.kind.engine.writes
	switch effect := effect.(type) {
	case *plan.Start:
		v.start(effect)
	case plan.GiveUp:
		v.giveUp(effect)
	case plan.Cancel:
		v.callOf(effect.Attempt).Cancel(effect.Cause)
	case plan.Answer:
		effect.Save.Answers <- effect
	case plan.TakeTurn:
		v.news = append(v.news, plan.Turn{Granted: k.engine.turns.Take(item{k, v.Key}, effect.Claims)})
	case plan.Await:
		v.await(effect.Until)

	case plan.Write:
		effect.MayGuess = effect.MayGuess && (effect.Request.Subresource == "" || v.ExpectGuess(effect.Request.Base))
		v.request(func() plan.Reply { return k.writer.Write(ctx, v.resource, effect) })
	case plan.Read:
		v.read(effect)
	case plan.FindLayout:
		v.request(func() plan.Reply { return k.writer.FindLayout(ctx, v.resource, effect.Object) })
	case plan.Diagnose:
		v.request(func() plan.Reply { return k.writer.Diagnose(ctx, v.resource, effect) })
	case plan.CheckTarget:
		v.request(func() plan.Reply { return k.engine.checkTarget(ctx, effect.Target) })
	case plan.CountDependents:
		v.request(func() plan.Reply { return k.engine.countDependents(ctx, effect) })
	case plan.DeleteDependent:
		v.request(func() plan.Reply { return k.engine.deleteDependent(ctx, effect) })
	case plan.ForgetLayout:
		k.writer.ForgetLayout()

	case plan.Report:
		v.report(effect)
	case plan.Warn:
		if _, given := k.warned.Load(effect.Once); !given {
			if k.warn(effect.Object, effect.Reason, effect.Message); effect.Once != "" {
				k.warned.Store(effect.Once, true)
			}
		}
	case plan.Note:
		k.objectLog(v.Key).Info(effect.Message)
	}
}

func (v *visit) await(until time.Time) {
	var due <-chan time.Time
	if !until.IsZero() {
		timer := time.NewTimer(until.Sub(v.kind.engine.Now()))
		defer timer.Stop()
		due = timer.C
	}
	select {
	case <-v.Bell:
	case <-due:
	}
}

func (v *visit) read(read plan.Read) {
	k, ctx := v.kind, v.kind.engine.writes
	switch {
	case read.Version != "":
		reply := k.writer.ReadInVersion(ctx, v.resource, read.Base, read.Version)
		if reply.Result == plan.Accepted { // the cache is for this version of the kind
			v.news = append(v.news, reply)
		} else {
			v.request(func() plan.Reply { return reply })
		}
	case read.IfLagging && !k.mayLag(ctx, v.resource, v.Key.Namespace):
		v.news = append(v.news, plan.Reply{})
	default:
		v.request(func() plan.Reply { return k.writer.Read(ctx, v.resource, read.Base) })
	}
}

// request sends a request, and shows its reply to the cache before the planner.
func (v *visit) request(send func() plan.Reply) {
	k := v.kind
	// Retries wait their turn like a listing's objects, or many of them would crowd out a fresh edit.
	if v.Listed || v.ByClock && len(v.State.marks) > 0 {
		k.engine.backlogRequests <- struct{}{}
		defer func() { <-k.engine.backlogRequests }()
	}
	began := time.Now()
	reply := send()
	k.outage.note(began, reply.Result == plan.Unanswered, k.engine.Now)
	switch {
	case reply.Object != nil:
		reply.Object = v.Fetched(reply.Object)
	case reply.Result == plan.NotFound:
		v.NotFound()
	case errors.Is(reply.Err, write.ErrRewound):
		v.Rewound()
		k.watcher.Relist()
	}
	v.news = append(v.news, reply)
}
