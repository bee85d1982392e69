// Bench is what "make bench" runs: it compares gopf with a tuned controller-runtime
// operator and with bare patches, as real processes against a real API server.
// It reads /proc, so it needs Linux. docs/performance.md has the method.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	gopf  = "gopf"
	tuned = "tuned"
	limit = "limit"
)

// runLimit bounds one run, so that a stuck operator ends the benchmark.
const runLimit = time.Hour

// benchCase is one table of figures.
type benchCase struct {
	name       string
	size, runs int
	contenders []string
	// suffix completes the names of the contenders' programs.
	suffix string
	// phases is nil for the case whose contenders run as a pair.
	phases func(*run) []phase
}

var cases = []benchCase{
	{"large", 10000, 5, []string{gopf, tuned}, "", (*run).lifePhases},
	{"small", 1000, 7, []string{gopf, tuned, limit}, "", (*run).lifePhases},
	{"paired", 1000, 5, []string{gopf, tuned}, "", nil},
	{"children", 2000, 5, []string{gopf, tuned}, "-family", (*run).childrenPhases},
	{"timers", 10000, 1, []string{gopf}, "", func(r *run) []phase { return []phase{r.fill, r.createAll, r.timers} }},
	{"failing", 1000, 1, []string{gopf}, "", func(r *run) []phase { return []phase{r.fill, r.createAll, r.failing} }},
	{"shards", 1200, 1, []string{gopf}, "", func(r *run) []phase { return []phase{r.scaleOut} }},
	{"shard-heap", 10000, 1, []string{gopf}, "", func(r *run) []phase { return []phase{r.fill, r.shareHeap} }},
	{"huge", 50000, 1, []string{gopf}, "", (*run).lifePhases},
}

type options struct {
	cases, only []string
	runs, size  int
	profiles    string
}

func main() {
	var o options
	pflag.StringSliceVar(&o.cases, "cases", caseNames(), "what to measure")
	pflag.StringSliceVar(&o.only, "only", []string{gopf, tuned, limit}, "contenders")
	pflag.IntVar(&o.runs, "runs", 0, "runs of each contender (default: each case's own)")
	pflag.IntVar(&o.size, "objects", 0, "number of objects (default: each case's own)")
	pflag.StringVar(&o.profiles, "profiles", "", "folder for profiles of gopf and the API server in each phase; it distorts the figures")
	quick := pflag.Bool("quick", false, "the same as --cases paired")
	if pflag.Parse(); *quick {
		o.cases = []string{"paired"}
	}
	ctrllog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := o.validate()
	if err == nil {
		err = o.bench(ctx)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func caseNames() (names []string) {
	for _, c := range cases {
		names = append(names, c.name)
	}
	return names
}

func (o options) validate() error {
	for _, name := range o.cases {
		if !slices.Contains(caseNames(), name) {
			return fmt.Errorf("%q is no case: choose from %v", name, caseNames())
		}
	}
	for _, name := range o.only {
		if !slices.Contains([]string{gopf, tuned, limit}, name) {
			return fmt.Errorf("%q is no contender: choose from gopf, tuned and limit", name)
		}
	}
	if o.runs < 0 || o.size < 0 {
		return errors.New("--runs and --objects must be above zero")
	}
	if o.profiles != "" {
		return os.MkdirAll(o.profiles, 0o755)
	}
	return nil
}

func (o options) bench(ctx context.Context) (err error) {
	programs, err := os.MkdirTemp("", "gopf-bench")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(programs)) }()
	if out, err := exec.CommandContext(ctx, "go", "build", "-o", programs, "./bench/gopf", "./bench/tuned", "./bench/family/...").CombinedOutput(); err != nil {
		return fmt.Errorf("build the operators: %w\n%s", err, out)
	}
	for _, c := range cases {
		if slices.Contains(o.cases, c.name) {
			if err := o.measure(ctx, c, programs); err != nil {
				return err
			}
		}
	}
	return nil
}

// measure shuffles each round, since the machine's speed drifts.
func (o options) measure(ctx context.Context, c benchCase, programs string) error {
	c.size = cmp.Or(o.size, c.size)
	contenders, results := slices.DeleteFunc(slices.Clone(c.contenders), func(name string) bool { return !slices.Contains(o.only, name) }), &results{paired: c.phases == nil}
	defer results.print(os.Stdout, fmt.Sprintf("%s: %d objects", c.name, c.size))
	for round := range cmp.Or(o.runs, c.runs) {
		var runs []*run
		for _, i := range rand.Perm(len(contenders)) {
			r := &run{benchCase: c, contender: contenders[i], programs: programs, profiles: o.profiles, results: results}
			r.servesProfiles = o.profiles != "" && r.contender == gopf
			runs = append(runs, r)
		}
		began := time.Now()
		if err := c.execute(ctx, runs); err != nil {
			return fmt.Errorf("the case %s: %w", c.name, err)
		}
		fmt.Fprintf(os.Stderr, "%s: round %d took %v\n", c.name, round+1, time.Since(began).Round(time.Second))
	}
	return nil
}

func (c benchCase) execute(ctx context.Context, runs []*run) error {
	if c.phases == nil && len(runs) > 0 {
		return pair(runs).execute(ctx)
	}
	for _, r := range runs {
		if err := r.execute(ctx); err != nil {
			return fmt.Errorf("%s: %w", r.contender, err)
		}
	}
	return nil
}
