// Package soak runs real operator processes under random changes and faults, and
// holds them to a model of the outside world. By default it makes a short run;
// "make soak" makes the full one.
package soak

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

var (
	seed    = flag.Uint64("soak.seed", 1, "seed of the changes and faults")
	names   = flag.Int("soak.objects", 40, "number of objects")
	rounds  = flag.Int("soak.rounds", 1, "number of rounds, each with every kind of fault and a check at its end")
	changes = flag.Int("soak.changes", 200, "changes in each round")
	kills   = flag.Int("soak.kills", 4, "SIGKILLs in each round")
	settle  = flag.Duration("soak.settle", 2*time.Minute, "how long the operator may take to catch up after a round")
)

func TestMain(m *testing.M) {
	if os.Getenv(worldVariable) != "" {
		runOperator()
	}
	bed.Main(m, sandbox.Options{NoControllerManager: true})
}

type soak struct {
	*bed.Bed
	random *rand.Rand
	tally  *tally
	world  *world
	user   *user
	// process is nil while the operator is down.
	process *process
	started int
	logPath string
}

func newSoak(t *testing.T) *soak {
	if *names < 20 || *rounds < 1 || *kills < 0 || *changes < 4*(*kills+1) {
		t.Fatal("give at least 20 objects, 1 round, and 4 changes for each kill and one more")
	}
	s := &soak{Bed: bed.Serial(t), random: rand.New(rand.NewPCG(*seed, 0)), tally: &tally{counts: map[string]int{}}, logPath: t.TempDir() + "/operator.log"}
	s.world, s.user = newWorld(s.Bed, s.tally), &user{Bed: s.Bed, tally: s.tally, objects: map[string]*wish{}}
	began := time.Now()
	t.Cleanup(func() { t.Logf("seed %d, %v\n%s", *seed, time.Since(began).Round(time.Second), s.tally) })
	return s
}

func TestSoak(t *testing.T) {
	s := newSoak(t)
	defer s.kill()

	s.start()
	for n := range *names {
		s.user.change(n, 0)
	}
	for round := range *rounds {
		s.round()
		s.audit(fmt.Sprint("round ", round+1))
		s.restore()
		s.audit(fmt.Sprint("restore ", round+1))
	}
	s.user.deleteAll()
	s.audit("deleting everything")

	// A soak in which these never happened would prove nothing.
	for _, what := range []string{"calls of provision", "calls of resize", "calls of teardown", "handler errors", "injected 409", "injected 500"} {
		if s.tally.get(what) == 0 {
			t.Errorf("there were no %s: give more objects or changes", what)
		}
	}
}

// round makes changes, with faults in between. New processes all start by its middle,
// since a restart would cover up for a process that had lost track of an object.
func (s *soak) round() {
	half, faults := *changes/2, map[int][]func(){}
	for i := range *kills {
		span := half / *kills
		down := i*span + s.random.IntN(span/2)
		up := down + s.random.IntN(span/2)
		delay := time.Duration(s.random.IntN(80)) * time.Millisecond
		faults[down] = append(faults[down], func() { s.killAtWork(delay) })
		faults[up] = append(faults[up], s.start)
	}
	faults[half] = append(faults[half], s.refuseWrites, s.freezeLeader)
	for _, fault := range []func(){s.restartServer, s.deadenConnections, s.lagWatches, s.dropEvents} {
		at := half + s.random.IntN(half)
		faults[at] = append(faults[at], fault)
	}
	for step := range *changes {
		s.change()
		for _, fault := range faults[step] {
			fault()
		}
	}
}

func (s *soak) change() {
	s.checkRules()
	time.Sleep(5 * time.Millisecond) // so that changes meet handlers at all stages
	s.user.change(s.random.IntN(*names), s.random.IntN(100))
}

// restartServer leaves the operator with versions that etcd no longer has.
func (s *soak) restartServer() {
	ctx, cancel := context.WithTimeout(s.Ctx, 5*time.Minute)
	defer cancel()
	s.Must(bed.Sandbox.CompactEtcd(ctx))
	s.Must(bed.Sandbox.RestartAPIServer(ctx))
	s.awaitKinds()
	s.tally.add("etcd compactions")
	s.tally.add("API server restarts")
}

func (s *soak) awaitKinds() {
	s.Eventually("the kinds to be served again", func() bool {
		_, err := s.user.list()
		return err == nil
	})
}

func (s *soak) deadenConnections() {
	s.process.proxy.Blackhole()()
	s.tally.add("dead connections")
}

func (s *soak) lagWatches() {
	time.AfterFunc(time.Second, s.process.proxy.HoldWatches())
	s.tally.add("lagging watches")
}

func (s *soak) dropEvents() {
	proxy := s.process.proxy
	release := proxy.HoldWatches()
	time.AfterFunc(200*time.Millisecond, func() {
		proxy.ExpireWatches()
		release()
	})
	s.tally.add("expired watches")
}

// checkRules ends the test if something has happened that never may.
func (s *soak) checkRules() {
	s.T.Helper()
	if s.process != nil && s.process.hasExited() {
		s.T.Fatalf("the operator exited by itself:\n%s", s.logLines("", 80))
	}
	s.report("during the run", s.world.violations())
}

// audit waits for the cluster and the world to be as the user wished. The injected
// errors go on meanwhile.
func (s *soak) audit(after string, meanwhile ...func()) {
	s.T.Helper()
	var problems []problem
	for deadline := time.Now().Add(*settle); time.Now().Before(deadline); time.Sleep(time.Duration(200+*names) * time.Millisecond) {
		for _, do := range meanwhile {
			do()
		}
		s.checkRules()
		if problems = s.user.audit(s.world.resourcesNow()); len(problems) == 0 {
			s.tally.add("audits passed")
			s.T.Logf("all is as it should be after %s", after)
			return
		}
	}
	s.report("after "+after, problems)
}

// problem is a broken rule.
type problem struct{ rule, name, detail string }

func (s *soak) report(when string, problems []problem) {
	s.T.Helper()
	broken := map[string]int{}
	for _, p := range problems {
		if broken[p.rule]++; broken[p.rule] > 2 {
			continue
		}
		s.T.Errorf("%s: %s: %s: %s\ncalls:\n%s\nlog:\n%s", when, p.rule, p.name, p.detail, s.world.history(p.name), s.logLines(p.name, 15))
	}
	if len(problems) > 0 {
		s.T.Fatalf("in all: %v; the log ends:\n%s", broken, s.logLines("", 15))
	}
}

func (s *soak) log() string {
	text, err := os.ReadFile(s.logPath)
	s.Must(err)
	return string(text)
}

func (s *soak) logLines(with string, last int) string {
	lines := slices.DeleteFunc(strings.Split(s.log(), "\n"), func(line string) bool { return !strings.Contains(line, with) })
	return strings.Join(lines[max(0, len(lines)-last):], "\n")
}

// tally counts what happened.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(what string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[what]++
}

func (t *tally) get(what string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[what]
}

func (t *tally) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var text strings.Builder
	for _, what := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(&text, "%8d  %s\n", t.counts[what], what)
	}
	return text.String()
}
