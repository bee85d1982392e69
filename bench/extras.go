package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
)

const failing = 1000

// extras measures what only gopf has: timers, and retries of failing objects.
func (r *run) extras(ctx context.Context) (err error) {
	if !r.withExtras {
		return nil
	}
	if err := errors.Join(r.operator.stop(), r.timers(ctx)); err != nil {
		return err
	}
	if err := each("failing", failing, func(name string) error { return r.cluster.create(ctx, name, "failing") }); err != nil {
		return err
	}
	if r.operator, err = r.launch(ctx, ""); err != nil {
		return err
	}
	if _, err := r.edit(ctx); err != nil { // the operator is up
		return err
	}
	// Long enough for each object's first four attempts, when retries are densest.
	delays, err := r.editDuring(ctx, func() error { time.Sleep(12 * time.Second); return nil })
	r.record("an edit's delay while 1,000 objects fail, median, ms", quantile(delays, 0.5))
	r.record("an edit's delay while 1,000 objects fail, worst, ms", quantile(delays, 1))
	err = errors.Join(err, each("failing", failing, func(name string) error { return r.cluster.send(ctx, http.MethodDelete, collection+"/"+name, "") }))
	if err = errors.Join(err, r.observer.awaitCount(gone, failing), r.operator.stop()); err != nil {
		return err
	}
	if r.operator, err = r.launch(ctx, ""); err == nil {
		_, err = r.edit(ctx)
		r.operator.awaitIdle()
	}
	return err
}

func (r *run) timers(ctx context.Context) error {
	address, err := freeAddress(ctx)
	if err != nil {
		return err
	}
	operator, err := r.launch(ctx, "BENCH_TIMER=1", "--metrics-address", address)
	if err != nil {
		return err
	}
	_, editErr := r.edit(ctx)
	_, before, beforeErr := r.cluster.requests(ctx)
	cpu := operator.cpu()
	const window = 21 * time.Second
	time.Sleep(window)
	r.record("10 s timers: share of one core, %", 100*float64(operator.cpu()-cpu)/float64(window))
	_, after, afterErr := r.cluster.requests(ctx)
	r.record("10 s timers: API requests in 21 s", after-before)
	metrics, err := fetch(http.DefaultClient, "http://"+address+"/metrics")
	for line := range strings.Lines(string(metrics)) {
		var value float64
		_, _ = fmt.Sscan(line[strings.LastIndexByte(line, ' ')+1:], &value) // a comment has none
		if strings.HasPrefix(line, "go_goroutines ") {
			r.record("10 s timers: goroutines", value)
		} else if strings.HasPrefix(line, `gopf_handler_calls_total{handler="timer"`) {
			r.record("10 s timers: runs", value)
		}
	}
	return errors.Join(editErr, beforeErr, afterErr, err, operator.stop())
}
