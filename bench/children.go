package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

const (
	configMaps = "/api/v1/namespaces/default/configmaps"
	repairs    = 200
)

// childrenPhases are for parents that each have a Deployment, a Service and a ConfigMap.
func (r *run) childrenPhases() []phase {
	return []phase{r.fill, r.syncAll, r.restart, r.repair, r.finish}
}

func (r *run) syncAll(ctx context.Context) error {
	return r.measure(ctx, "create", func() (err error) {
		if r.operator, err = r.launch(ctx, ""); err != nil {
			return err
		}
		profiled := r.profile("create", func() error { return r.observer.awaitCount("1G", 1) })
		return errors.Join(r.observer.awaitCount("1G", r.size), profiled())
	})
}

// repair times how soon a child that was edited by hand is put right.
func (r *run) repair(ctx context.Context) error {
	const damaged = "damaged"
	children := observe(ctx, r.cluster, configMaps, "data.setting-00")
	if err := children.await(func() bool { return len(children.results) >= r.size }); err != nil {
		return err
	}
	var delays []float64
	for i := range min(repairs, r.size) {
		name, began := fmt.Sprintf("load%05d", i), time.Now()
		changes := children.changesSoFar()
		if err := r.cluster.send(ctx, http.MethodPatch, configMaps+"/"+name, `{"data":{"setting-00":"`+damaged+`"}}`); err != nil {
			return err
		}
		if err := children.await(func() bool { return children.changes >= changes+2 && children.results[name] != damaged }); err != nil {
			return err
		}
		delays = append(delays, milliseconds(time.Since(began)))
	}
	r.record("one child's repair, median, ms", quantile(delays, 0.5))
	r.record("one child's repair, p99, ms", quantile(delays, 0.99))
	return nil
}
