package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/gopf-dev/gopf/internal/kube/lease"
	"github.com/gopf-dev/gopf/internal/kube/shard"
)

// shardWorkers are few, so that the handlers' waiting is what limits a replica.
const shardWorkers = "2"

// withReplicas starts sharded replicas, and measures once their shares are even.
func (r *run) withReplicas(ctx context.Context, n int, env string, measure func([]*process) error, args ...string) (err error) {
	var replicas []*process
	defer func() {
		for _, p := range replicas {
			err = errors.Join(err, p.stop())
		}
	}()
	for range n {
		p, err := r.launch(ctx, env, append(args, "--shard")...)
		if err != nil {
			return err
		}
		replicas = append(replicas, p)
	}
	client, err := coordinationv1.NewForConfig(r.cluster.Config)
	if err != nil {
		return err
	}
	err = wait.PollUntilContextCancel(ctx, time.Second, false, func(ctx context.Context) (bool, error) {
		found, _ := client.Leases("default").Get(ctx, "bench.example.com", metav1.GetOptions{}) // it may not be there yet
		table := lease.TableOf(found)
		return table != nil && len(table.Members) == n &&
			!slices.ContainsFunc(table.Members, func(m shard.Member) bool { return m.Shares.Len() != table.Quota(m.ID) }), nil
	})
	if err != nil {
		return err
	}
	return measure(replicas)
}

// scaleOut has 1, 3 and 5 replicas make objects with a handler that waits.
func (r *run) scaleOut(ctx context.Context) error {
	var alone float64
	for _, n := range []int{1, 3, 5} {
		err := r.withReplicas(ctx, n, "BENCH_WAIT=250ms", func([]*process) error {
			size, began := fmt.Sprint(n, "G"), time.Now()
			err := each(fmt.Sprint("by", n, "-"), r.size, func(name string) error { return r.cluster.create(ctx, name, size) })
			err = errors.Join(err, r.observer.awaitCount(size, r.size))
			rate := float64(r.size) / time.Since(began).Seconds()
			if r.record(fmt.Sprintf("objects per second, replicas: %d", n), rate); n == 1 {
				alone = rate
			} else {
				r.record(fmt.Sprintf("times one replica's work, replicas: %d", n), rate/alone)
			}
			return err
		}, "--workers", shardWorkers)
		if err != nil {
			return err
		}
	}
	return nil
}

// shareHeap compares the live heap of one replica with the largest among three.
func (r *run) shareHeap(ctx context.Context) error {
	r.servesProfiles = true
	heaps := map[int]float64{}
	for _, n := range []int{1, 3} {
		err := r.withReplicas(ctx, n, "", func(replicas []*process) error {
			if err := r.observer.awaitCount("1G", r.size); err != nil {
				return err
			}
			for _, p := range replicas {
				p.awaitIdle()
				heap, err := p.heapMiB()
				if heaps[n] = max(heaps[n], heap); err != nil {
					return err
				}
			}
			r.record(fmt.Sprintf("largest live heap, MiB, replicas: %d", n), heaps[n])
			return nil
		})
		if err != nil {
			return err
		}
	}
	r.record("share of one replica's heap, replicas: 3", heaps[3]/heaps[1])
	return nil
}

// heapMiB is read after two collections, since the first leaves pooled buffers.
func (p *process) heapMiB() (heap float64, err error) {
	var profile []byte
	for range 2 {
		profile, err = fetch(http.DefaultClient, "http://"+p.pprofAddress+"/debug/pprof/heap?gc=1&debug=1")
	}
	_, rest, _ := strings.Cut(string(profile), "# HeapAlloc = ")
	_, unreadable := fmt.Sscan(rest, &heap)
	return heap / (1 << 20), errors.Join(err, unreadable)
}
