package lease

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/gopf-dev/gopf/internal/kube/shard"
)

// soon is the wait after a write that another replica's has come before.
const soon = 100 * time.Millisecond

// Workload is what a Replica shares out. Its methods are called one at a time.
type Workload interface {
	// Gain follows a write that gave this replica the shares. Whatever is read from now on has their last owner's writes.
	Gain(shard.Set)
	// Close names all the shares in which no call may start.
	Close(shard.Set)
	// Busy returns the shares that have calls running or outcomes unstored.
	Busy() shard.Set
	// Stuck returns those of the busy shares that have lately stayed so, however long they were closed.
	Stuck(busy shard.Set) shard.Set
	// Drop forgets shares that are closed and not busy.
	Drop(shard.Set)
}

// Replica is one of several that work at once, each on its shares. It takes only shares
// that are free, gives up its own when it has too many, and frees those of a member
// that has fallen silent.
type Replica struct {
	*term
	leases  coordinationv1.LeaseInterface
	me      shard.Member
	leading chan struct{}
	lead    func()

	// board is the Lease as last seen. With mustRead, a write has failed since.
	board    board
	mustRead bool
	beats    int64
	mayPatch bool
	// lastChange and lastBeat are when this replica first saw the present version, and each member's present beat.
	lastChange time.Time
	lastBeat   map[string]time.Time
	// held is what the workload has, and closed is the part of it that is to go.
	held, closed shard.Set
}

// NewReplica makes a Replica. It sends nothing yet.
func NewReplica(options Options) *Replica {
	host, _ := os.Hostname() // only a help to whoever reads the Lease
	me := shard.Member{ID: rand.String(10), Host: host, Seconds: int32((options.Duration + time.Second - 1) / time.Second)}
	r := &Replica{
		term: newTerm(options, host+"_"+me.ID, "get, create, update and patch"), leases: options.Client.Leases(options.Namespace),
		me: me, leading: make(chan struct{}), lastBeat: map[string]time.Time{},
	}
	r.lead = sync.OnceFunc(func() { close(r.leading) })
	return r
}

// Problem says why this replica could not work, or is nil.
func (r *Replica) Problem() error { return r.problem() }

// IsHeld reports whether this replica's shares are certainly its own at this moment.
func (r *Replica) IsHeld() bool { return r.isHeld() }

// Leading is closed once this is the oldest replica, which it then is until it stops.
func (r *Replica) Leading() <-chan struct{} { return r.leading }

// Share joins the others, calls work, and keeps workload's shares even until work
// returns. Once ctx ends it gives up each share as soon as that is idle. held ends before
// any other replica can take a share by force.
//
// After an error some of the work may still be running, so the last shares are left to expire.
func (r *Replica) Share(ctx context.Context, workload Workload, work func(held context.Context) error) error {
	held, lose := context.WithCancelCause(context.WithoutCancel(ctx))
	defer lose(nil)
	r.lose = lose
	defer r.stopWatchdog()
	r.log.Info("Waiting for the lease")
	for !r.join(ctx) {
		if !pause(ctx, nil, retryPeriod) {
			r.leave(context.WithoutCancel(ctx)) // a reply may have been lost
			return nil
		}
	}
	r.log.Info("Sharing the work")
	renewal, endRenewal := context.WithCancel(held)
	var renewing sync.WaitGroup
	renewing.Go(func() { r.keepUp(renewal, ctx, workload) })
	err := work(held)
	lost := context.Cause(held)
	endRenewal()
	if renewing.Wait(); lost == nil && err == nil {
		r.leave(context.WithoutCancel(ctx))
	}
	return errors.Join(lost, err)
}

// pause reports false if ctx has ended.
func pause(ctx context.Context, sooner <-chan struct{}, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-sooner:
	case <-time.After(d + d*time.Duration(rand.Intn(200))/1000):
	}
	return ctx.Err() == nil
}

// join reports whether this replica has become a member.
func (r *Replica) join(ctx context.Context) bool {
	if r.read(ctx) != nil || !r.checkPatch(ctx) {
		return false
	}
	switch b := r.board; {
	case b.has(r.me.ID):
		return r.write(ctx, nil) == nil
	case b.table != nil:
		return r.write(ctx, &shard.Table{Serial: b.table.Serial, Members: append(r.members(), r.me)}) == nil
	case b.holder() == "" || b.Spec.LeaseDurationSeconds == nil || r.isSilent(r.lastChange, *b.Spec.LeaseDurationSeconds):
		return r.takeOver(ctx) == nil
	}
	r.note(ctx, &r.writeProblem, "", nil) // beside a live leader no write follows that could clear an old failure
	return false
}

func (r *Replica) isSilent(since time.Time, seconds int32) bool {
	return r.now().Sub(since) >= time.Duration(seconds)*time.Second
}

// keepUp runs until ctx ends. When stopping does, the replica begins to leave.
func (r *Replica) keepUp(ctx, stopping context.Context, workload Workload) {
	for err := error(nil); ; err = r.renew(ctx) {
		r.me.Leaving = stopping.Err() != nil
		if err == nil {
			err = r.balance(ctx, workload)
		}
		delay, sooner := retryPeriod, stopping.Done()
		if errors.Is(err, errOutdated) {
			delay = soon + time.Duration(rand.Intn(len(r.members())+1))*soon/10
		}
		if r.me.Leaving {
			sooner = nil
		}
		if !pause(ctx, sooner, delay) {
			return
		}
	}
}

func (r *Replica) renew(ctx context.Context) error {
	before := r.board
	if r.mustRead {
		if err := r.read(ctx); err != nil {
			return err
		}
	}
	// A table that has gone back, as after a restore, may give this replica shares that another has by now.
	if !r.board.has(r.me.ID) || r.board.beatNumber(r.me.ID) < before.beatNumber(r.me.ID) {
		return r.oust()
	}
	return r.write(ctx, nil)
}

// balance follows a write of this replica's, so the table is as no earlier write can change it any more.
func (r *Replica) balance(ctx context.Context, workload Workload) error {
	for r.board.has(r.me.ID) {
		if r.held.Without(r.board.table.Member(r.me.ID).Shares).Len() > 0 { // someone has edited the table
			return r.oust()
		}
		if r.board.table.Members[0].ID == r.me.ID {
			r.lead()
		}
		next := r.board.table.Without(func(m shard.Member) bool { return m.ID != r.me.ID && r.isSilent(r.lastBeat[m.ID], m.Seconds) })
		me := next.Member(r.me.ID)
		me.Leaving = r.me.Leaving
		quota := next.Quota(me.ID)
		r.keep(workload, me.Shares, quota)
		me.Shares = r.held.With(shard.Pick(quota-r.held.Len(), next.Free()))
		if slices.Equal(next.Members, r.board.table.Members) {
			break
		}
		if err := r.write(ctx, &next); err != nil {
			return err
		}
	}
	return nil
}

// keep brings the workload as near to its quota as it can, out of the shares that the table gives this replica.
func (r *Replica) keep(workload Workload, owned shard.Set, quota int) {
	before := r.held
	if gained := shard.Pick(quota-r.held.Len(), owned.Without(r.held)); gained.Len() > 0 {
		r.held = r.held.With(gained)
		workload.Gain(gained)
	}
	if r.held.Len() > quota || r.closed.Len() > 0 {
		// Idle shares go first, so that a long call is seldom cut short, and holds up nothing.
		// Stuck ones are opened again, or one bad object would stop all the others in its share.
		busy := workload.Busy()
		stuck := workload.Stuck(busy)
		r.closed = shard.Pick(r.held.Len()-quota, r.held.Without(busy), r.closed.Without(stuck), r.held.Without(stuck))
		workload.Close(r.closed)
		if idle := r.closed.Without(workload.Busy()); idle.Len() > 0 {
			workload.Drop(idle)
			r.held, r.closed = r.held.Without(idle), r.closed.Without(idle)
		}
	}
	if r.held != before {
		r.log.Info("The shares have changed", "shares", r.held.Len(), "of", shard.Count, "replicas", len(r.board.table.Members))
	}
}

// leave spares the others the wait for this replica to expire. The last one releases the Lease.
func (r *Replica) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	for r.beats > 0 {
		err := r.read(ctx)
		if err == nil && r.board.has(r.me.ID) {
			err = r.write(ctx, new(r.board.table.Without(func(m shard.Member) bool { return m.ID == r.me.ID })))
		}
		if err == nil {
			return
		}
		if !errors.Is(err, errOutdated) || !pause(ctx, nil, soon/2) {
			r.log.Error(err, "Cannot leave the lease; the other replicas will wait for this one to expire")
			return
		}
	}
}
