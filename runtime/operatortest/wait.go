package operatortest

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gopf-dev/gopf/internal/cli/explain"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/testenv/kit"
)

const (
	// lull is how long nothing must be written for the operator to count as idle.
	lull = 100 * time.Millisecond
	// maxSkips bounds the retries that one wait skips, and the waits of each handler, for one that never succeeds.
	maxSkips = 25
	// afterSkips is the patience that is left once they are used up.
	afterSkips = 10 * time.Second
)

var errBusy = errors.New("the operator is still calling handlers or writing")

// These choose the delays that a wait moves the clock over.
func skipNone(delay) bool       { return false }
func skipUseful(d delay) bool   { return !d.forPerson && d.waits <= maxSkips }
func skipInjected(d delay) bool { return d.injected && skipUseful(d) }

// Settle waits until the operator has dealt with every object that it or the test
// wrote to, children and related objects included, and their garbage is collected.
// Only timers, daemons and handlers that have given up or rightly wait are left then,
// so a test can go on to check what did not happen. It moves the clock over the delays
// of retries and of handler.Wait.
//
// A handler rightly waits for a required object, for a dependency that is down, for a
// person to see to its resource, or if it still waits after 25 of its delays.
func (e *Env) Settle() {
	e.T.Helper()
	if e.process.Load() == nil {
		e.T.Fatal("Settle: the operator is stopped: call Restart first")
	}
	if running := e.process.Load().Engine(); running != nil {
		running.RecheckDependencies()
	}
	e.journal.recountWaits()
	e.wait("the operator to settle", skipUseful, func() error {
		if e.journal.quiet() < lull {
			return errBusy
		}
		s := e.survey()
		mayWait := !e.journal.hasDelay(skipUseful)
		if err := cmp.Or(e.unsettled(s, mayWait), e.garbage(s)); err != nil {
			return err
		}
		if e.journal.quiet() < lull || mayWait && e.journal.hasDelay(skipUseful) { // a call has ended meanwhile
			return errBusy
		}
		return nil
	})
}

// Eventually waits until holds returns true. It leaves the clock alone. If a wait
// fails, the test ends with an account of where each object's handlers stand.
func (e *Env) Eventually(what string, holds func() bool) {
	e.T.Helper()
	e.wait(what, skipInjected, func() error {
		if !holds() {
			return errors.New("it did not happen")
		}
		return nil
	})
}

// Await waits until [Object.Field] returns want.
func (o Object) Await(path, want string) {
	o.env.T.Helper()
	o.await(path, want, func() string { return o.Field(path) })
}

// AwaitReason waits until a condition has a reason. Those of Ready are Succeeded,
// Progressing, Waiting, Retrying and Failed, and for a resource also Drifted, Missing,
// AlreadyExists and CreateUnknown.
func (o Object) AwaitReason(conditionType, reason string) {
	o.env.T.Helper()
	o.await("the reason of "+conditionType, reason, func() string { return o.Condition(conditionType).Reason })
}

func (o Object) await(what, want string, get func() string) {
	o.env.T.Helper()
	o.env.wait(fmt.Sprintf("%s of %s to be %q", what, o, want), skipInjected, func() error {
		if got := get(); got != want {
			return fmt.Errorf("it is %q", got)
		}
		return nil
	})
}

// wait is a point where the scenario waits, and so where Crash compares states.
func (e *Env) wait(what string, skips func(delay) bool, obstacle func() error) {
	e.T.Helper()
	e.trial.beforeWait()
	e.poll(what, skips, obstacle)
	e.trial.afterWait(what)
}

// poll returns once there is no obstacle.
func (e *Env) poll(what string, skips func(delay) bool, obstacle func() error) {
	e.T.Helper()
	deadline, skipped := time.Now().Add(kit.Patience), 0
	for pace := kit.NewPace(lull); ; pace.Sleep() {
		err := obstacle()
		if err == nil {
			return
		}
		if failure := cmp.Or(e.process.Load().Failure(), e.account.takeRefusals()); failure != nil {
			err, deadline = failure, time.Time{}
		}
		if time.Now().After(deadline) {
			e.T.Fatalf("gave up waiting for %s: %v\n%s", what, err, e.explain())
		}
		if skipped < maxSkips && e.skipDelay(skips) {
			if skipped++; skipped == maxSkips {
				deadline = time.Now().Add(afterSkips)
			}
		}
		e.trial.hurryTimers()
		e.trial.resolveUnknown()
	}
}

// skipDelay moves the clock to the end of the next delay, if nothing else is going on.
func (e *Env) skipDelay(skips func(delay) bool) (wasRetry bool) {
	if e.journal.quiet() < lull {
		return false
	}
	d, found := e.journal.takeDelay(skips)
	if found {
		e.Advance(max(0, d.until.Sub(e.Now())) + lull) // the engine reads its clock a moment after we do
	}
	return found && d.waits == 0
}

func (e *Env) explain() string {
	e.T.Helper()
	var text strings.Builder
	for _, object := range e.survey().present {
		if kind := e.handled(object); kind != nil {
			text.WriteString(explain.Object(kind, e.model.Name, jsondoc.Text(object.Object), e.Now(), nil))
		}
	}
	return text.String()
}
