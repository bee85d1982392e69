package soak

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/object"
	operatornames "github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

const operatorName = operatornames.Operator(bed.Name)

// resource is what the handlers keep outside the cluster for one object.
type resource struct {
	name string
	// revision is 0 until it is provisioned.
	revision   int
	registered bool
}

// world is the outside world. It lives in the test's process, so it outlasts the
// operators, and it judges each of their calls.
type world struct {
	bed    *bed.Bed
	tally  *tally
	server *httptest.Server
	// begun is offered a value as each call begins.
	begun chan struct{}

	mu sync.Mutex
	// live holds the numbers of the operators that run, and crashed those that ended in any way but a clean stop.
	live, crashed map[int]bool
	// lastCaller is the process of each object's last call.
	lastCaller map[types.UID]int
	// repeats are the successes that were repeated, with the process that they had first come from.
	repeats   []call
	resources map[types.UID]resource
	running   map[types.UID]call

	// succeeded holds the process in which each piece of work last succeeded.
	succeeded map[work]int
	keys      map[work]string
	calls     map[string][]string
	broken    []problem
	// frozen is the number of the last leader that was frozen, and atFreeze what the user had wished by then.
	frozen   int
	atFreeze map[string]wish
	// Calls that begin before voidUntil may be of a history that a restore has undone. They change nothing.
	voidUntil time.Time
}

// work is what one success settles.
type work struct {
	uid      types.UID
	handler  string
	revision int
}

func workOf(c call) work {
	if c.Handler != "resize" {
		c.Revision = 0
	}
	return work{c.UID, c.Handler, c.Revision}
}

func newWorld(b *bed.Bed, tally *tally) *world {
	w := &world{
		bed: b, tally: tally, begun: make(chan struct{}), resources: map[types.UID]resource{}, running: map[types.UID]call{},
		live: map[int]bool{}, crashed: map[int]bool{}, lastCaller: map[types.UID]int{},
		succeeded: map[work]int{}, keys: map[work]string{}, calls: map[string][]string{},
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /{process}/{what}", w.serve)
	w.server = httptest.NewServer(mux)
	b.T.Cleanup(w.server.Close)
	return w
}

func (w *world) locked(fn func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	fn()
}

// admit returns the address for a new process.
func (w *world) admit(process int) string {
	w.locked(func() { w.live[process] = true })
	return fmt.Sprint(w.server.URL, "/", process)
}

// dismiss ends the calls of a process that has died.
func (w *world) dismiss(process int, crashed bool) {
	w.locked(func() {
		for uid, c := range w.running {
			if c.Process == process {
				w.tally.add("calls cut short by SIGKILL or SIGSTOP")
				delete(w.running, uid)
			}
		}
		w.live[process], w.crashed[process] = false, w.crashed[process] || crashed
	})
}

// freeze dismisses a process that may yet wake.
func (w *world) freeze(process int, wishes map[string]wish) {
	w.locked(func() { w.frozen, w.atFreeze = process, wishes })
	w.dismiss(process, true)
}

// repeatsWithoutACrash finds the successes that a handover has lost.
func (w *world) repeatsWithoutACrash() (problems []problem) {
	w.locked(func() {
		for _, c := range w.repeats {
			if !w.crashed[c.Process] {
				problems = append(problems, problem{"success lost in a handover", c.Name, fmt.Sprintf("%s had succeeded in process %d", c.Handler, c.Process)})
			}
		}
	})
	return problems
}

// judgeThawed lets a call pass that the freeze may have caught just as it began.
func (w *world) judgeThawed(c call) {
	if known := w.atFreeze[c.Name]; c.UID != known.uid || c.Revision > known.revision || c.Handler == "teardown" && !known.deleted {
		w.violate("call without the lease", c, "process %d was frozen at %+v", w.frozen, known)
	}
}

// rewind restores the world along with the cluster. Every call fails until resume.
func (w *world) rewind(resources map[types.UID]resource) {
	w.locked(func() {
		w.resources, w.voidUntil = resources, time.Now().Add(time.Hour)
		clear(w.succeeded)
	})
}

func (w *world) resume() { w.locked(func() { w.voidUntil = time.Now() }) }

func (w *world) isVoid(c call) bool { return c.Began.Before(w.voidUntil) }

func (w *world) serve(reply http.ResponseWriter, request *http.Request) {
	var c call
	process, err := strconv.Atoi(request.PathValue("process"))
	if err != nil || json.NewDecoder(request.Body).Decode(&c) != nil {
		return // cut short by a kill
	}
	c.Process = process
	asProcess := func(fn func()) {
		w.locked(func() {
			if w.live[process] { // or else it died with this on its way
				fn()
			}
		})
	}
	if request.PathValue("what") == "end" {
		asProcess(func() { w.end(c) })
	} else {
		asProcess(func() { w.begin(&c) })
		w.locked(func() {
			if process == w.frozen {
				w.judgeThawed(c)
			}
		})
		// The handler waits meanwhile, so nothing of this call can have been stored.
		if stored, ok := w.stored(request.Context(), c); ok {
			asProcess(func() { w.judge(c, stored) })
		}
		select {
		case w.begun <- struct{}{}:
		default:
		}
	}
	_ = json.NewEncoder(reply).Encode(c) // fails only if the process has died
}

func (w *world) violate(rule string, c call, format string, args ...any) {
	w.broken = append(w.broken, problem{rule, c.Name, fmt.Sprintf("%s at revision %d: ", c.Handler, c.Revision) + fmt.Sprintf(format, args...)})
}

func (w *world) note(c call, what string) {
	w.calls[c.Name] = append(w.calls[c.Name], fmt.Sprintf("%s process %d, uid %.8s: %s at revision %d %s",
		time.Now().Format("15:04:05.000"), c.Process, c.UID, c.Handler, c.Revision, what))
}

func (w *world) begin(c *call) {
	w.tally.add("calls of " + c.Handler)
	if other, busy := w.running[c.UID]; busy {
		w.violate("two calls at once", *c, "%s is running in process %d", other.Handler, other.Process)
	}
	w.tally.add("calls on " + c.Kind + "s")
	if last := w.lastCaller[c.UID]; last != 0 && last != c.Process {
		w.tally.add("calls in another process than the object's last")
	}
	w.lastCaller[c.UID] = c.Process
	if w.running[c.UID] = *c; w.isVoid(*c) {
		w.tally.add("calls between a restore and the word that it was noticed")
		c.Fate = fate{Fails: true}
		return
	}
	switch job := workOf(*c); {
	case w.succeeded[job] == c.Process:
		w.violate("success repeated", *c, "it has succeeded in this very process")
	case w.succeeded[job] != 0:
		w.tally.add("successes repeated because a crash came before their write")
		w.repeats = append(w.repeats, call{Process: w.succeeded[job], Name: c.Name, Handler: c.Handler})
	}
	if job := workOf(*c); c.Handler != "resize" {
		if key, seen := w.keys[job]; seen && key != c.Key {
			w.violate("idempotency key changed", *c, "%s was %s", c.Key, key)
		}
		w.keys[job] = c.Key
	}
	c.Fate = w.fateOf(*c)
	w.note(*c, "begins")
}

// fateOf depends on the name's own history, and not on the order among objects.
func (w *world) fateOf(c call) fate {
	hash := fnv.New64()
	_, _ = fmt.Fprint(hash, c.Name, len(w.calls[c.Name]))
	random := rand.New(rand.NewPCG(*seed, hash.Sum64()))
	f := fate{Takes: time.Duration(random.IntN(40)) * time.Millisecond, Acts: true}
	switch roll := random.IntN(100); {
	case roll < 12:
		f.Fails, f.Acts = true, roll%2 == 0
	case roll < 16:
		f.Panics, f.Acts = true, roll%2 == 0
	case roll < 18:
		f.Takes = 1300 * time.Millisecond // long enough for progress to be stored in mid-call
	}
	return f
}

func (w *world) end(c call) {
	if delete(w.running, c.UID); w.isVoid(c) {
		return
	}
	w.note(c, fmt.Sprintf("ends %+v", c.Fate))
	switch {
	case c.Fate.Panics:
		w.tally.add("handler panics")
	case c.Fate.Fails:
		w.tally.add("handler errors")
	default:
		w.succeeded[workOf(c)] = c.Process
	}
	if !c.Fate.Acts {
		return
	}
	r := w.resources[c.UID]
	r.name = c.Name
	switch c.Handler {
	case "teardown":
		delete(w.resources, c.UID)
		return
	case "register":
		r.registered = true
	case "resize":
		if r.revision == 0 || !r.registered {
			w.violate("update before create", c, "the world has %+v", r)
		}
		fallthrough
	case "provision":
		if c.Revision < r.revision {
			w.violate("call on an older state", c, "the world has revision %d", r.revision)
		}
		r.revision = c.Revision
	}
	w.resources[c.UID] = r
}

// stored reads the object from the API server, waiting for it to be up. It has no
// UID if it is gone.
func (w *world) stored(ctx context.Context, c call) (_ *unstructured.Unstructured, ok bool) {
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		o := blank(c.Kind, w.bed.Namespace, c.Name)
		err := w.bed.Client.Get(ctx, types.NamespacedName{Namespace: w.bed.Namespace, Name: c.Name}, o)
		// A server that is starting says "not found" of the kind itself.
		if err == nil || apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) {
			return o, true
		}
	}
	return nil, false
}

// judge holds a call to what the API server had stored when it began.
func (w *world) judge(c call, stored *unstructured.Unstructured) {
	if w.isVoid(c) {
		return
	}
	w.tally.add("calls judged against the stored object")
	// The finalizer's removal is how the success of teardown is stored.
	if stored.GetUID() != c.UID || !slices.Contains(stored.GetFinalizers(), operatorName.Finalizer()) {
		w.violate("call without the finalizer", c, "the server has UID %q with finalizers %q", stored.GetUID(), stored.GetFinalizers())
		return
	}
	settles := func(revision int64) bool { return c.Handler != "resize" || revision >= int64(c.Revision) }
	inStatus, _, _ := unstructured.NestedString(stored.Object, "status", operatornames.StatusField, bed.Name)
	// A result goes in one write with a ledger in status, and needs none of our code to read.
	if revision, found, _ := unstructured.NestedInt64(stored.Object, "status", c.Handler); inStatus != "" && found && settles(revision) {
		w.violate("stored success repeated", c, "status has its result for revision %d", revision)
		return
	}
	found := ledger.Find(object.Ledgers{Status: inStatus, Annotation: stored.GetAnnotations()[operatorName.Ledger()]}, c.UID)
	if found.Err != nil {
		w.violate("damaged ledger", c, "%v", found.Err)
	}
	if found.Ledger == nil {
		return
	}
	record := found.Ledger.Record(c.Handler)
	done := record.State == ledger.Done
	switch c.Handler {
	case "provision", "register":
		done = done || found.Ledger.Created && record.State == ledger.Idle
	case "resize":
		revision, _ := strconv.ParseInt(fmt.Sprint(found.Ledger.Baseline(record).Value(fieldpath.Path{"spec", "count"})), 10, 64)
		done = settles(revision)
	}
	if done {
		w.violate("stored success repeated", c, "the ledger has it as done")
	}
}

func (w *world) violations() (broken []problem) {
	w.locked(func() { broken = slices.Clone(w.broken) })
	return broken
}

func (w *world) resourcesNow() (resources map[types.UID]resource) {
	w.locked(func() { resources = maps.Clone(w.resources) })
	return resources
}

func (w *world) history(name string) (text string) {
	w.locked(func() { text = strings.Join(w.calls[name][max(0, len(w.calls[name])-20):], "\n") })
	return text
}
