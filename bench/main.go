// Bench is what "make bench" runs: it compares gopf with a tuned controller-runtime
// operator and with bare patches, as real processes against a real API server.
// It reads /proc, so it needs Linux. docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"fmt"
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
const runLimit = 15 * time.Minute

func main() {
	runs := pflag.Int("runs", 5, "runs of each contender at each size")
	sizes := pflag.IntSlice("objects", []int{10000, 1000}, "numbers of objects, the largest first")
	contenders := pflag.StringSlice("only", []string{gopf, tuned, limit}, "contenders")
	profiles := pflag.String("profiles", "", "folder for profiles of gopf and the API server in each phase; it distorts the figures")
	pflag.Parse()
	ctrllog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := bench(ctx, *runs, *sizes, *contenders, *profiles)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func bench(ctx context.Context, runs int, sizes []int, contenders []string, profiles string) (err error) {
	for _, name := range contenders {
		if !slices.Contains([]string{gopf, tuned, limit}, name) {
			return fmt.Errorf("%q is no contender: choose from gopf, tuned and limit", name)
		}
	}
	if runs < 1 || len(sizes) == 0 || slices.Min(sizes) < 1 {
		return errors.New("--runs and --objects must be above zero")
	}
	if profiles != "" {
		if err := os.MkdirAll(profiles, 0o755); err != nil {
			return err
		}
	}
	programs, err := os.MkdirTemp("", "gopf-bench")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(programs)) }()
	if out, err := exec.CommandContext(ctx, "go", "build", "-o", programs, "./bench/gopf", "./bench/tuned").CombinedOutput(); err != nil {
		return fmt.Errorf("build the operators: %w\n%s", err, out)
	}
	results := &results{}
	defer results.print(os.Stdout, sizes)
	for round := range runs {
		for _, size := range sizes {
			for i := range contenders { // each round has another one go first
				r := &run{contender: contenders[(i+round)%len(contenders)], size: size, programs: programs, profiles: profiles, results: results}
				r.withExtras = round == 0 && size == sizes[0] && r.contender == gopf && profiles == ""
				began := time.Now()
				if err := r.execute(ctx); err != nil {
					return fmt.Errorf("%s on %d objects: %w", r.contender, size, err)
				}
				fmt.Fprintf(os.Stderr, "round %d: %s on %d objects took %v\n", round+1, r.contender, size, time.Since(began).Round(time.Second))
			}
		}
	}
	return nil
}
