package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"
)

// burst is how many objects a contender gets in one turn, which is about a second's work.
const burst = 200

// pair is contenders that are all up at once, each on its own cluster. They take short
// turns, so that a swing in the machine's speed hits them alike.
type pair []*run

func (p pair) execute(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, runLimit)
	defer cancel()
	for _, r := range p {
		if err := r.connect(ctx); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, r.cluster.Stop()) }()
	}
	for _, step := range []phase{p.create, p.update, p.editQuietly, p.editUnwatched, p.remove} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return p.inTurn(func(r *run) error { return r.finish(ctx) })
}

func (p pair) inTurn(work func(*run) error) error {
	for _, i := range rand.Perm(len(p)) {
		if err := work(p[i]); err != nil {
			return fmt.Errorf("%s: %w", p[i].contender, err)
		}
	}
	return nil
}

// cost is what one contender has spent on all its turns.
type cost struct{ took, server time.Duration }

// inBursts sends a request for each object. settle waits until so many have been dealt with.
func (p pair) inBursts(send func(r *run, name string) error, settle func(r *run, sent int) error) (map[*run]*cost, error) {
	costs := map[*run]*cost{}
	for _, r := range p {
		costs[r] = &cost{server: -r.cluster.serverCPU()}
	}
	for sent := 0; sent < p[0].size; sent += burst {
		count := min(burst, p[0].size-sent)
		if err := p.inTurn(func(r *run) error {
			began := time.Now()
			err := each(fmt.Sprintf("load%d-", sent), count, func(name string) error { return send(r, name) })
			if err == nil {
				err = settle(r, sent+count)
			}
			costs[r].took += time.Since(began)
			return err
		}); err != nil {
			return nil, err
		}
	}
	for _, r := range p {
		costs[r].server += r.cluster.serverCPU()
	}
	return costs, nil
}

// measure is run.measure for work in bursts.
func (p pair) measure(verb string, send func(r *run, name string) error, settle func(r *run, sent int) error) error {
	for _, r := range p {
		r.operator.awaitIdle()
		r.cpu -= r.operator.cpu()
	}
	costs, err := p.inBursts(send, settle)
	for r, spent := range costs {
		r.recordCost(verb, spent.took, spent.server)
		r.operator.awaitIdle()
		r.cpu += r.operator.cpu()
		r.notePeak()
	}
	return err
}

func (p pair) create(ctx context.Context) error {
	if err := p.inTurn(func(r *run) (err error) {
		if r.operator, err = r.launch(ctx, ""); err != nil {
			return err
		}
		r.edits += 2 // the probe's own two writes
		return errors.Join(r.cluster.create(ctx, probe, "new"), r.observer.awaitResult(probe, "new"))
	}); err != nil {
		return err
	}
	return p.measure("create",
		func(r *run, name string) error { return r.cluster.create(ctx, name, "1G") },
		func(r *run, sent int) error { return r.observer.awaitCount("1G", sent) })
}

func (p pair) update(ctx context.Context) error {
	return p.measure("update",
		func(r *run, name string) error { return r.cluster.resize(ctx, name, "2G") },
		func(r *run, sent int) error { return r.observer.awaitCount("2G", sent) })
}

func (p pair) editQuietly(ctx context.Context) error {
	delays := map[*run][]float64{}
	for range quietEdits {
		if err := p.inTurn(func(r *run) error {
			delay, err := r.edit(ctx)
			delays[r] = append(delays[r], delay)
			return err
		}); err != nil {
			return err
		}
	}
	for _, r := range p {
		r.recordEdits(delays[r])
	}
	return nil
}

// editUnwatched finds what the user's edit costs by itself, on objects as each contender
// has left them. No tuning of an operator can change that part of an update.
func (p pair) editUnwatched(ctx context.Context) error {
	if err := p.inTurn(func(r *run) error { return r.operator.stop() }); err != nil {
		return err
	}
	costs, err := p.inBursts(func(r *run, name string) error { return r.cluster.resize(ctx, name, "3G") }, func(*run, int) error { return nil })
	if err != nil {
		return err
	}
	return p.inTurn(func(r *run) (err error) {
		r.record("server CPU per edit with no operator running, ms", milliseconds(costs[r].server)/float64(r.size))
		if r.operator, err = r.launch(ctx, ""); err != nil {
			return err
		}
		return r.observer.awaitCount("3G", r.size)
	})
}

func (p pair) remove(ctx context.Context) error {
	return p.measure("delete",
		func(r *run, name string) error {
			return r.cluster.send(ctx, http.MethodDelete, collection+"/"+name, "")
		},
		func(r *run, sent int) error { return r.observer.awaitCount(gone, sent) })
}
