package lease

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/go-logr/logr"
	v1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/gopf-dev/gopf/internal/kube/shard"
)

// world is one Lease, and the processes that reach it over a bad network.
type world struct {
	t *testing.T

	mu        sync.Mutex
	random    *rand.Rand
	lease     *v1.Lease
	processes []*process
	// stormy networks lose messages, and deliver others long after their sender has given up.
	stormy                 bool
	writes, moves, version int
	inFlight               sync.WaitGroup
}

// process is a sharded replica or, if that is nil, one with leader election. It is its own client and workload.
type process struct {
	coordinationv1.LeaseInterface
	*world
	replica *Replica
	term    *term
	stop    context.CancelFunc

	// These are guarded by the world's lock.
	working, ended, dead bool
	cutOffUntil          time.Time
	shares, closed       shard.Set
	callEnds             [shard.Count]time.Time
}

func (w *world) with(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.random.Int64N(int64(d))) }

func (w *world) start(sharded bool) *process {
	p := &process{world: w}
	ctx, stop := context.WithCancel(context.Background())
	options := Options{Client: p, Namespace: "n", Name: "l", Duration: DefaultDuration, Log: logr.Discard()}
	var run func(work func(context.Context) error) error
	var grace time.Duration
	w.with(func() {
		if sharded {
			p.replica = NewReplica(options)
			p.term, run = p.replica.term, func(work func(context.Context) error) error { return p.replica.Share(ctx, p, work) }
			began, offset, rate := time.Now(), w.upTo(time.Hour), 0.85+0.3*w.random.Float64()
			p.term.now = func() time.Time { return began.Add(offset + time.Duration(rate*float64(time.Since(began)))) }
		} else {
			leader := New(options)
			p.term, run = leader.lock.term, func(work func(context.Context) error) error { return leader.Lead(ctx, work) }
		}
		p.stop, w.processes, grace = stop, append(w.processes, p), longestCall+w.upTo(time.Second)
	})
	w.inFlight.Go(func() {
		_ = run(func(held context.Context) error { // an error is a lost lease, and ends the process
			w.with(func() { p.working = true; w.check() })
			defer w.with(func() { p.working = false })
			select {
			case <-held.Done():
			case <-ctx.Done():
				pause(held, nil, grace)
			}
			return nil
		})
		w.with(func() { p.ended = true })
	})
	return p
}

// check is the one rule: no share, and not the lead, is ever two processes' at once.
func (w *world) check() {
	var taken shard.Set
	leaders := 0
	for _, p := range w.processes {
		// Not isHeld, which would tell the process: one that is frozen hears nothing.
		if deadline := p.term.deadline.Load(); !p.working || p.dead || deadline == nil || !p.term.now().Before(*deadline) {
			continue
		}
		shares := p.shares
		if p.replica == nil {
			shares = shard.Table{}.Free()
		}
		if p.leads() {
			leaders++
		}
		if taken.Without(shares) != taken || leaders > 1 {
			w.t.Errorf("two processes have one share, or both lead: %v", w.lease)
		}
		taken = taken.With(shares)
	}
}

func (p *process) leads() bool {
	if p.replica == nil {
		return true
	}
	select {
	case <-p.replica.Leading():
		return true
	default:
		return false
	}
}

// staying lists the processes that work, and have not been told to stop.
func (w *world) staying() (staying []*process) {
	w.with(func() {
		staying = slices.DeleteFunc(slices.Clone(w.processes), func(p *process) bool { return p.ended || p.dead || p.stop == nil })
	})
	return staying
}

func (p *process) terminate() {
	p.with(func() {
		if p.stop != nil {
			p.stop()
			p.stop = nil
		}
	})
}

func (p *process) kill() {
	p.with(func() { p.dead = true })
	p.terminate()
}

const longestCall = 3 * time.Second

func (p *process) Gain(shares shard.Set) {
	p.with(func() { p.shares, p.moves = p.shares.With(shares), p.moves+shares.Len(); p.check() })
}

func (p *process) Close(shares shard.Set) { p.with(func() { p.closed = shares }) }

func (p *process) Busy() (busy shard.Set) {
	p.with(func() {
		for share := range p.shares.All() {
			if !p.closed.Has(share) && p.random.IntN(3) == 0 {
				p.callEnds[share] = time.Now().Add(p.upTo(longestCall))
			}
			if p.callEnds[share].After(time.Now()) {
				busy.Add(share)
			}
		}
	})
	return busy
}

func (p *process) Stuck(shard.Set) (none shard.Set) { return none }

func (p *process) Drop(shares shard.Set) {
	p.with(func() {
		for share := range shares.All() {
			if !p.closed.Has(share) || p.callEnds[share].After(time.Now()) {
				p.t.Errorf("share %d is given up while it is open or busy", share)
			}
		}
		p.shares = p.shares.Without(shares)
	})
}

func (p *process) Leases(string) coordinationv1.LeaseInterface { return p }

// exchange carries a request to the server, and its reply back.
func (p *process) exchange(ctx context.Context, serve func() (*v1.Lease, error)) (*v1.Lease, error) {
	var there, back time.Duration
	var lost bool
	p.with(func() {
		there, back, lost = p.upTo(20*time.Millisecond), p.upTo(20*time.Millisecond), p.dead
		switch fate := p.random.IntN(100); {
		case !p.stormy:
		case fate < 4:
			there = p.upTo(30 * time.Second)
		case fate < 8:
			back = p.upTo(30 * time.Second)
		}
		there = max(there, time.Until(p.cutOffUntil))
	})
	type reply struct {
		lease *v1.Lease
		err   error
	}
	replies := make(chan reply, 1)
	if !lost {
		p.inFlight.Go(func() {
			var r reply
			time.Sleep(there)
			p.with(func() { r.lease, r.err = serve(); r.lease = r.lease.DeepCopy() })
			time.Sleep(back)
			replies <- r
		})
	}
	select {
	case r := <-replies:
		return r.lease, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

var leases = schema.GroupResource{Resource: "leases"}

func (w *world) store(lease *v1.Lease) (*v1.Lease, error) {
	w.version, w.writes = w.version+1, w.writes+1
	lease.ResourceVersion, w.lease = strconv.Itoa(w.version), lease
	return lease, nil
}

func (p *process) Get(ctx context.Context, name string, _ metav1.GetOptions) (*v1.Lease, error) {
	return p.exchange(ctx, func() (*v1.Lease, error) {
		if p.lease == nil {
			return nil, apierrors.NewNotFound(leases, name)
		}
		return p.lease, nil
	})
}

func (p *process) Create(ctx context.Context, lease *v1.Lease, _ metav1.CreateOptions) (*v1.Lease, error) {
	lease = lease.DeepCopy()
	return p.exchange(ctx, func() (*v1.Lease, error) {
		if p.lease != nil {
			return nil, apierrors.NewAlreadyExists(leases, lease.Name)
		}
		return p.store(lease)
	})
}

func (p *process) Update(ctx context.Context, lease *v1.Lease, _ metav1.UpdateOptions) (*v1.Lease, error) {
	lease = lease.DeepCopy()
	return p.exchange(ctx, func() (*v1.Lease, error) {
		if p.lease.ResourceVersion != lease.ResourceVersion {
			return nil, apierrors.NewConflict(leases, lease.Name, errors.New("it has changed"))
		}
		return p.store(lease)
	})
}

func (p *process) Patch(ctx context.Context, _ string, _ types.PatchType, data []byte, options metav1.PatchOptions, _ ...string) (*v1.Lease, error) {
	return p.exchange(ctx, func() (*v1.Lease, error) {
		if len(options.DryRun) > 0 {
			return p.lease, nil
		}
		patch, _ := jsonpatch.DecodePatch(data)
		text, _ := json.Marshal(p.lease)
		text, err := patch.Apply(text)
		next := &v1.Lease{}
		if err != nil || json.Unmarshal(text, next) != nil {
			return nil, apierrors.NewGenericServerResponse(http.StatusUnprocessableEntity, "", schema.GroupResource{}, "", "a test failed", 0, false)
		}
		return p.store(next)
	})
}
