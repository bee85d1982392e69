package main

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

// gone is the result of an object that has been deleted.
const gone = "(gone)"

// observer follows one field of every object in a collection, through one watch.
type observer struct {
	mu      sync.Mutex
	changed *sync.Cond
	results map[string]string
	counts  map[string]int
	changes int
	err     error

	collection, field string
}

// observe starts from now on, and goes on until ctx ends.
func observe(ctx context.Context, c *cluster, collection, field string) *observer {
	o := &observer{results: map[string]string{}, counts: map[string]int{}, collection: collection, field: field}
	o.changed = sync.NewCond(&o.mu)
	go func() {
		version, err := "0", error(nil)
		for err == nil { // the server closes watches that lag
			version, err = o.follow(ctx, c, version)
		}
		o.mu.Lock()
		defer o.mu.Unlock()
		o.err = err
		o.changed.Broadcast()
	}()
	return o
}

func (o *observer) follow(ctx context.Context, c *cluster, version string) (string, error) {
	events, err := c.open(ctx, http.MethodGet, o.collection+"?watch=true&resourceVersion="+version, "")
	if err != nil {
		return "", err
	}
	defer func() { _ = events.Close() }()
	for lines := bufio.NewReaderSize(events, 1<<20); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			return version, ctx.Err()
		}
		fields := gjson.GetMany(line, "type", "object.metadata.name", "object.metadata.resourceVersion", "object."+o.field)
		switch version = fields[2].Str; fields[0].Str {
		case "ERROR":
			return "", fmt.Errorf("the benchmark's watch failed: %s", line)
		case "DELETED":
			o.note(fields[1].Str, gone)
		default:
			o.note(fields[1].Str, fields[3].Str)
		}
	}
}

func (o *observer) note(name, result string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if was := o.results[name]; was != result {
		result = strings.Clone(result)
		o.changes++
		o.counts[was]--
		o.counts[result]++
		o.results[strings.Clone(name)] = result
		o.changed.Broadcast()
	}
}

func (o *observer) changesSoFar() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.changes
}

func (o *observer) await(holds func() bool) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for !holds() && o.err == nil {
		o.changed.Wait()
	}
	return o.err
}

func (o *observer) awaitCount(result string, n int) error {
	return o.await(func() bool { return o.counts[result] >= n })
}

func (o *observer) awaitResult(name, result string) error {
	return o.await(func() bool { return o.results[name] == result })
}
