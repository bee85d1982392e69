package operatortest

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/runtime"
)

const (
	parallelRuns = 12
	// maxFailedRuns ends a crash test early, since one bug tends to fail many runs.
	maxFailedRuns = 4
)

// Crash runs a scenario cleanly, and then again for each of these faults:
//
//   - the operator is killed just before one of its writes, and restarted
//   - it is killed just after that write
//   - the write succeeds, but its reply is lost
//   - the same three for each Create, Update and Delete of an outside resource
//   - the watches lag behind the operator's writes
//   - the events before one of the scenario's waits are dropped
//
// At each of the scenario's waits, and at its end, each run must reach the state
// that the clean run had there, and stop writing. The state is every object that
// the scenario or the operator wrote to, less what always differs: UIDs, versions,
// times, namespaces, the random part of generated names, allocated addresses and
// ports, owner tags, the ledger, and the results of timers.
//
// If a fault leaves an object in CreateUnknown, the run does what a person would: it
// gives the id that Create returned, or asks for a retry if nothing was made.
//
// Each run is a subtest that is named for its fault, with an [Env] of its own, so
// the scenario must use Env.T and not t. It should check outcomes and not count
// calls, since a crash repeats them. Runs go in parallel, unless the clean run
// wrote to an object that is outside its namespaces and not named after them.
func Crash(t *testing.T, newOperator func() *runtime.Operator, scenario func(*Env), opts ...CrashOption) {
	t.Helper()
	crash(t, func(name string, run func(testing.TB)) bool {
		return t.Run(name, func(t *testing.T) { run(t) })
	}, newOperator, scenario, opts)
}

// CrashOption configures [Crash].
type CrashOption struct {
	apply func(*crashTest) error
	// setting is what it sets for each Env, in place of apply.
	setting setting
}

// Ignore leaves paths out of the comparison for all objects of a kind, such as
// Ignore("Secret", "data.password") for a generated password. With no paths it
// leaves out the whole kind.
func Ignore(kind string, paths ...string) CrashOption {
	return CrashOption{apply: func(c *crashTest) error {
		c.ignoredKinds[kind] = c.ignoredKinds[kind] || len(paths) == 0
		for _, text := range paths {
			path, err := fieldpath.Parse(text)
			if err != nil {
				return err
			}
			c.ignoredPaths[kind] = append(c.ignoredPaths[kind], path)
		}
		return nil
	}}
}

// Outside adds to the comparison what the operator keeps outside the cluster. The
// snapshot must encode as JSON, and hold only the part that belongs to the Env's
// run, which its Namespace tells.
func Outside(snapshot func(*Env) any) CrashOption {
	return CrashOption{apply: func(c *crashTest) error {
		c.outside = append(c.outside, snapshot)
		return nil
	}}
}

// Serial makes one run at a time, for runs that would meet outside the cluster.
func Serial() CrashOption {
	return CrashOption{apply: func(c *crashTest) error {
		c.serial = true
		return nil
	}}
}

type crashTest struct {
	newOperator  func() *runtime.Operator
	settings     setting
	scenario     func(*Env)
	ignoredKinds map[string]bool
	ignoredPaths map[string][]fieldpath.Path
	outside      []func(*Env) any
	serial       bool
	// clean is the finished run that the others are held to.
	clean *trial
}

func crash(t testing.TB, subtest func(string, func(testing.TB)) bool, newOperator func() *runtime.Operator, scenario func(*Env), opts []CrashOption) {
	t.Helper()
	c := &crashTest{newOperator: newOperator, scenario: scenario, ignoredKinds: map[string]bool{}, ignoredPaths: map[string][]fieldpath.Path{}}
	for _, opt := range opts {
		if c.settings |= opt.setting; opt.apply == nil {
			continue
		}
		if err := opt.apply(c); err != nil {
			t.Fatal(err)
		}
	}
	clean := c.run(t, fault{}) // not a subtest, so that -run can pick one of the others
	if t.Failed() {
		return
	}
	if len(clean.points) == 0 {
		t.Fatal("the operator made no write, so there is nothing to crash: apply an object that it handles, and wait for it")
	}
	c.clean, clean.hadUnknown = clean, len(clean.env.journal.takeUnknown()) > 0
	width := parallelRuns
	if c.serial || clean.sharesObjects() {
		width = 1
	}
	var (
		runs                 sync.WaitGroup
		made, missed, failed atomic.Int64
	)
	faults, places := clean.faults(), make(chan struct{}, width)
	for _, f := range faults {
		if places <- struct{}{}; failed.Load() >= maxFailedRuns {
			break
		}
		runs.Go(func() {
			defer func() { <-places }()
			if !subtest(f.String(), func(t testing.TB) {
				made.Add(1)
				if c.run(t, f).missedItsPoint() {
					missed.Add(1)
					t.Log("this run did not reach that point")
				}
			}) {
				failed.Add(1)
			}
		})
	}
	runs.Wait()
	t.Logf("%d writes and changes outside; made %d of %d runs, of which %d failed and %d did not reach their point", len(clean.points), made.Load(), len(faults), failed.Load(), missed.Load())
}

func (c *crashTest) run(t testing.TB, f fault) *trial {
	t.Helper()
	e := &Env{T: t, newOperator: c.newOperator, settings: c.settings}
	r := &trial{crashTest: c, env: e, fault: f, occurrences: map[string]int{}, made: map[work]string{}}
	e.trial = r
	defer e.close()
	e.prepare()
	r.connect()
	e.Restart()
	r.beginStretch()
	c.scenario(e)
	r.finish()
	return r
}
