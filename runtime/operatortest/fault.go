package operatortest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/testenv/faultproxy"
	"github.com/gopf-dev/gopf/internal/testenv/kit"
	"github.com/gopf-dev/gopf/internal/testenv/kubepath"
)

// lag is how long a lagging watch holds events back after a write.
const lag = 250 * time.Millisecond

var errReplyLost = errors.New("the test has lost the reply to this request")

type faultKind int

const (
	noFault faultKind = iota
	killBefore
	killAfter
	loseReply
	lagWatches
	dropEvents
)

// fault is what goes wrong in one run.
type fault struct {
	kind faultKind
	// point is the write, or the change outside, that it strikes.
	point string
	// wait counts the scenario's waits before the dropped events.
	wait int
}

func (f fault) String() string {
	return [...]string{
		noFault:    "no fault",
		killBefore: "killed before " + f.point,
		killAfter:  "killed after " + f.point,
		loseReply:  "lost reply to " + f.point,
		lagWatches: "lagging watches",
		dropEvents: fmt.Sprintf("events dropped before wait %d", f.wait+1),
	}[f.kind]
}

// trial is one run of a crash test. The methods that Env calls do nothing on nil.
type trial struct {
	*crashTest
	env   *Env
	fault fault
	proxy *faultproxy.Proxy
	// release ends the hold on the events that are to be dropped.
	release func()
	// checkpoints are the states at the waits so far, and last at the end.
	checkpoints []checkpoint
	hurried     int
	// hadUnknown is set on a clean run whose scenario brings about CreateUnknown by itself.
	hadUnknown bool

	mu sync.Mutex
	// made has the id that each resource's Create last gave.
	made map[work]string
	// points names the writes and the changes outside so far.
	points      []string
	occurrences map[string]int
	struck      bool
	lagging     bool
}

// faults lists the runs that a clean one calls for.
func (r *trial) faults() []fault {
	faults := []fault{{kind: noFault}}
	for _, point := range r.points {
		faults = append(faults, fault{kind: killBefore, point: point}, fault{kind: killAfter, point: point}, fault{kind: loseReply, point: point})
	}
	faults = append(faults, fault{kind: lagWatches})
	for wait := range len(r.checkpoints) - 1 {
		faults = append(faults, fault{kind: dropEvents, wait: wait})
	}
	return faults
}

func (r *trial) sharesObjects() bool {
	return r.env.needsTurn() || slices.ContainsFunc(r.env.journal.writtenObjects(), r.env.isShared)
}

func (r *trial) hasStruck() bool {
	if r == nil {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.struck
}

func (r *trial) missedItsPoint() bool { return r.fault.point != "" && !r.hasStruck() }

// connect puts a proxy before the API server, if the fault is in the watches.
func (r *trial) connect() {
	e := r.env
	e.T.Helper()
	if r.fault.kind != lagWatches && r.fault.kind != dropEvents {
		return
	}
	var err error
	r.proxy, err = faultproxy.Start(e.route)
	e.must(err)
	e.route, e.undo = r.proxy.Config(), slices.Insert(e.undo, 0, r.proxy.Close)
}

// note names a write so that another run knows it again: by what it is and how
// often that came before, since the order among objects is not fixed.
func (r *trial) note(request *http.Request, target kubepath.Target) (struck bool) {
	method, by := request.Method, callOf(request.Context()).handler.ID
	if method == http.MethodPut && by == "" { // which of the two the engine sends depends on how fast its watch is
		method = http.MethodPatch
	}
	// A slash would make a further level of subtests.
	what := method + " " + strings.ReplaceAll(r.normalizer().Text(target.Short()+r.where(target.Namespace)), "/", ":")
	if by != "" {
		what += " by " + strings.ReplaceAll(by, "/", ":")
	} else if id := r.env.journal.runningFor(target); id != "" {
		// Progress is stored in mid-call only if the call is slow, which must not shift the count.
		what += " during " + strings.ReplaceAll(id, "/", ":")
	}
	return r.count(what)
}

// where names a namespace, unless it is the run's main one.
func (r *trial) where(namespace string) string {
	if namespace == r.env.Namespace || namespace == "" {
		return ""
	}
	return " in " + strings.TrimPrefix(namespace, r.env.Namespace+"-")
}

// count adds a point, and reports whether it is the fault's.
func (r *trial) count(what string) (struck bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.occurrences[what]++; r.occurrences[what] > 1 {
		what += fmt.Sprintf(" #%d", r.occurrences[what])
	}
	r.points = append(r.points, what)
	r.struck = r.struck || what == r.fault.point
	return what == r.fault.point
}

// disturb makes one of the operator's writes, with the fault if this is its point.
func (r *trial) disturb(p *kit.Process, request *http.Request, target kubepath.Target, send func() (*http.Response, error)) (*http.Response, error) {
	if r == nil {
		return send()
	}
	if r.fault.kind == lagWatches {
		r.beginLag()
	}
	if !r.note(request, target) {
		return send()
	}
	return nil, r.strike(request.Context(), p, func() {
		if reply, err := send(); err == nil { // the operator is not to learn how it went
			_ = reply.Body.Close()
		}
	})
}

// strike has the fault happen around send, and returns what the operator gets in place of a reply.
func (r *trial) strike(ctx context.Context, p *kit.Process, send func()) error {
	if r.fault.kind == loseReply {
		send()
		callOf(ctx).disturbed.Store(true)
		return errReplyLost
	}
	resume := r.env.pauseAdmission()
	if r.fault.kind == killAfter {
		send()
	}
	p.Kill()
	go func() {
		r.env.replace(p)
		resume()
	}()
	return kit.ErrKilled
}

func (r *trial) beginLag() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lagging {
		return
	}
	r.lagging = true
	release := r.proxy.HoldWatches()
	time.AfterFunc(lag, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.lagging = false
		release()
	})
}

// beginStretch starts the part of the scenario that leads up to its next wait.
func (r *trial) beginStretch() {
	if r.fault.kind == dropEvents && r.fault.wait == len(r.checkpoints) {
		r.release = r.proxy.HoldWatches()
	}
}

// beforeWait drops the held events, which leaves the operator to list again.
func (r *trial) beforeWait() {
	if r == nil || r.release == nil {
		return
	}
	r.proxy.ExpireWatches()
	r.release()
	r.release = nil
}

// hurryTimers skips the minute over which a restarted operator spreads its timers,
// once a wait seems to be held up by nothing else.
func (r *trial) hurryTimers() {
	const often = 3 // the operator may not have seen the object the first time
	if r == nil || r.fault.kind != killBefore && r.fault.kind != killAfter || r.hurried == often || !r.hasStruck() {
		return
	}
	e := r.env
	hasTimers := slices.ContainsFunc(e.model.Registry.Kinds, func(kind *registry.Kind) bool { return kind.Has(registry.Timer) })
	if hasTimers && e.unready() == nil && e.journal.quiet() > time.Second {
		r.hurried++
		e.journal.stir()
		e.Advance(time.Minute)
	}
}
