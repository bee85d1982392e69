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

// failing times an edit beside objects that keep failing.
func (r *run) failing(ctx context.Context) (err error) {
	if err := r.operator.stop(); err != nil {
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
	return errors.Join(err, r.operator.stop())
}

// timers measures what it costs to call a timer on every object, once the first runs are spread out.
func (r *run) timers(ctx context.Context) error {
	if err := r.operator.stop(); err != nil {
		return err
	}
	address, err := freeAddress(ctx)
	if err != nil {
		return err
	}
	operator, err := r.launch(ctx, "BENCH_TIMER=1", "--metrics-address", address)
	if err != nil {
		return err
	}
	r.operator = operator
	_, editErr := r.edit(ctx)
	time.Sleep(10 * time.Second)
	profiled := r.profile("timers", func() error { return nil })

	_, before, beforeErr := r.cluster.requests(ctx)
	cpu := operator.cpu()
	const window = 30 * time.Second
	time.Sleep(window)
	r.record("10 s timers: share of one core, %", 100*float64(operator.cpu()-cpu)/float64(window))
	_, after, afterErr := r.cluster.requests(ctx)
	r.record("10 s timers: API requests in 30 s", after-before)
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
	return errors.Join(editErr, beforeErr, afterErr, err, profiled(), operator.stop())
}
