package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	probe      = "probe"
	quietEdits = 300
)

// run is one contender doing the whole work on a cluster of its own.
type run struct {
	benchCase
	contender          string
	programs, profiles string
	servesProfiles     bool
	results            *results

	cluster  *cluster
	observer *observer
	operator *process
	edits    int
	// cpu, serverCPU and peak add up the phases under load.
	cpu, serverCPU time.Duration
	peak, own      float64
}

// phase is one part of a run.
type phase = func(context.Context) error

func (r *run) record(figure string, value float64) { r.results.add(figure, r.contender, value) }

func (r *run) execute(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, runLimit)
	defer cancel()
	if err := r.connect(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.cluster.Stop()) }()
	for _, phase := range r.phases(r) {
		if err := phase(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) connect(ctx context.Context) (err error) {
	if r.cluster, err = startCluster(ctx); err == nil && r.contender != limit {
		r.observer = observe(ctx, r.cluster, collection, "status.result.size")
	}
	return err
}

// lifePhases take every object from its creation to its deletion.
func (r *run) lifePhases() []phase {
	if r.contender == limit {
		return []phase{r.fill, r.patchBare}
	}
	return []phase{r.fill, r.createAll, r.updateAll, r.restart, r.editQuietly, r.deleteAll, r.finish}
}

func (r *run) fill(ctx context.Context) error {
	return each("load", r.size, func(name string) error { return r.cluster.create(ctx, name, "1G") })
}

func (r *run) finish(context.Context) error {
	r.record("server CPU per object in all, ms", milliseconds(r.serverCPU)/float64(r.size))
	r.record("operator CPU per object in all, ms", milliseconds(r.cpu)/float64(r.size))
	r.notePeak()
	r.record("peak memory in all, MiB", r.peak)
	r.record("memory but for the program's file, MiB", r.own)
	return r.operator.stop()
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// measure records the rate and the costs of some work on all the objects.
func (r *run) measure(ctx context.Context, verb string, work func() error) error {
	writesBefore, _, err := r.cluster.requests(ctx)
	if err != nil {
		return err
	}
	var cpuBefore time.Duration
	if r.operator != nil {
		cpuBefore = r.operator.cpu()
	}
	edits, serverBefore, began := r.edits, r.cluster.serverCPU(), time.Now()
	if err := work(); err != nil {
		return err
	}
	r.recordCost(verb, time.Since(began), r.cluster.serverCPU()-serverBefore)
	if r.operator != nil {
		r.operator.awaitIdle()
		r.cpu += r.operator.cpu() - cpuBefore
		r.notePeak()
	}
	writes, _, err := r.cluster.requests(ctx)
	r.record("writes per "+verb, (writes-writesBefore-float64(r.edits-edits))/float64(r.size))
	return err
}

func (r *run) recordCost(verb string, took, server time.Duration) {
	r.serverCPU += server
	r.record("objects "+verb+"d per second", float64(r.size)/took.Seconds())
	r.record("server CPU per "+verb+", ms", milliseconds(server)/float64(r.size))
}

func (r *run) notePeak() {
	r.peak, r.own = max(r.peak, r.operator.peakMiB()), max(r.own, r.operator.ownMiB())
}

func (r *run) patchBare(ctx context.Context) error {
	return r.measure(ctx, "create", func() error {
		return each("load", r.size, func(name string) error {
			return errors.Join(
				r.cluster.send(ctx, http.MethodPatch, collection+"/"+name, `{"metadata":{"finalizers":["bench.example.com/finalizer"]}}`),
				r.cluster.send(ctx, http.MethodPatch, collection+"/"+name+"/status", `{"status":{"observedGeneration":1,"result":{"size":"1G"}}}`))
		})
	})
}

// createAll starts the operator on the waiting objects, and edits one more meanwhile.
func (r *run) createAll(ctx context.Context) error {
	return r.measure(ctx, "create", func() error {
		var err error
		began := time.Now()
		if r.operator, err = r.launch(ctx, ""); err != nil {
			return err
		}
		profiled := r.profile("create", func() error { return r.observer.awaitCount("1G", 1) })
		if err := errors.Join(r.observer.awaitCount("1G", 1), r.cluster.create(ctx, probe, "new")); err != nil {
			return err
		}
		r.edits += 2 // the probe's own two writes
		delays, err := r.editDuring(ctx, func() error { return r.observer.awaitCount("1G", r.size) })
		r.record("an edit's delay during the backlog, median, % of its time", 100*quantile(delays, 0.5)/milliseconds(time.Since(began)))
		r.record("an edit's delay during the backlog, worst, % of its time", 100*quantile(delays, 1)/milliseconds(time.Since(began)))
		return errors.Join(err, profiled())
	})
}

// editDuring times an edit every half second for as long as work takes.
func (r *run) editDuring(ctx context.Context, work func() error) (delays []float64, err error) {
	var working errgroup.Group
	busy, done := context.WithCancel(ctx)
	working.Go(func() error { defer done(); return work() })
	for err = r.observer.awaitResult(probe, r.probeResult()); err == nil; {
		var delay float64
		delay, err = r.edit(ctx)
		delays = append(delays, delay)
		select {
		case <-busy.Done():
			return delays, errors.Join(err, working.Wait())
		case <-time.After(500 * time.Millisecond):
		}
	}
	return nil, err
}

func (r *run) probeResult() string {
	if r.edits <= 2 {
		return "new"
	}
	return fmt.Sprint("edit", r.edits)
}

// edit times one edit, from before it is sent until its result is seen.
func (r *run) edit(ctx context.Context) (float64, error) {
	r.edits++
	began := time.Now()
	if err := r.cluster.resize(ctx, probe, r.probeResult()); err != nil {
		return 0, err
	}
	err := r.observer.awaitResult(probe, r.probeResult())
	return milliseconds(time.Since(began)), err
}

func (r *run) updateAll(ctx context.Context) error {
	return r.measure(ctx, "update", func() error {
		profiled := r.profile("update", func() error { return r.observer.awaitCount("2G", 1) })
		if err := each("load", r.size, func(name string) error { return r.cluster.resize(ctx, name, "2G") }); err != nil {
			return err
		}
		return errors.Join(r.observer.awaitCount("2G", r.size), profiled())
	})
}

func (r *run) restart(ctx context.Context) error {
	if err := r.operator.stop(); err != nil {
		return err
	}
	before, _, err := r.cluster.requests(ctx)
	began := time.Now()
	if err == nil {
		r.operator, err = r.launch(ctx, "")
	}
	if err != nil {
		return err
	}
	// Last by name, so that it has no luck with the order of the listing.
	if err := errors.Join(r.cluster.create(ctx, "newcomer", "fresh"), r.observer.awaitResult("newcomer", "fresh")); err != nil {
		return err
	}
	r.record("restart to a new object's result, ms", milliseconds(time.Since(began)))
	if err := r.profile("restart", func() error { return nil })(); err != nil {
		return err
	}
	r.operator.awaitIdle()
	r.record("operator CPU for a restart, ms", milliseconds(r.operator.cpu()))
	r.record("peak memory after a restart, MiB", r.operator.peakMiB())
	after, _, err := r.cluster.requests(ctx)
	r.record("writes on a restart, all told, with one new object", after-before)
	return err
}

func (r *run) editQuietly(ctx context.Context) error {
	var delays []float64
	for range quietEdits {
		delay, err := r.edit(ctx)
		if err != nil {
			return err
		}
		delays = append(delays, delay)
	}
	r.recordEdits(delays)
	return nil
}

func (r *run) recordEdits(delays []float64) {
	r.record("one edit to its result, median, ms", quantile(delays, 0.5))
	r.record("one edit to its result, p99, ms", quantile(delays, 0.99))
}

func (r *run) deleteAll(ctx context.Context) error {
	return r.measure(ctx, "delete", func() error {
		profiled := r.profile("delete", func() error { return nil })
		if err := each("load", r.size, func(name string) error { return r.cluster.send(ctx, http.MethodDelete, collection+"/"+name, "") }); err != nil {
			return err
		}
		return errors.Join(r.observer.await(func() bool { return r.observer.counts["2G"] == 0 }), profiled())
	})
}
