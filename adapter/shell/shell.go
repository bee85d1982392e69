// Package shell runs hooks that were written for shell-operator, alone or beside
// Go handlers. docs/shell.md lists what is supported and what differs.
//
// Filters run in a second copy of the program, which ends before main starts.
package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/adapt"
	"github.com/gopf-dev/gopf/runtime"
)

// Options adjust how hooks are run. The zero value is usable.
type Options struct {
	// Cluster is asked, during Register, which kinds the bindings mean. Without it,
	// a custom kind needs its apiVersion and its exact name.
	Cluster *rest.Config
	// Env holds KEY=value entries that hooks get besides the operator's environment.
	Env []string
	// Timeout ends a run of a hook. The default is none.
	Timeout time.Duration
	// RetryDelay follows a first failure, and doubles up to 32 seconds. The default is 5 seconds.
	RetryDelay time.Duration
}

// adapter is one directory of hooks.
type adapter struct {
	Options
	hooks []*hook
	// session is that of the operator's current run.
	session atomic.Pointer[session]
}

// Register runs each hook under dir with --config, and registers its bindings with
// op. It reports the mistakes of all hooks together. ctx bounds only this call.
func Register(ctx context.Context, op *runtime.Operator, dir string, options Options) error {
	if options.Timeout < 0 || options.RetryDelay < 0 {
		return errors.New("the hooks' timeout and retry delay must not be negative")
	}
	options.RetryDelay = cmp.Or(options.RetryDelay, 5*time.Second)
	a := &adapter{Options: options}
	root, err := a.load(ctx, dir)
	if err != nil {
		return err
	}
	// The id lets one operator serve several directories.
	digest := fnv.New32a()
	_, _ = digest.Write([]byte(root))
	id := fmt.Sprintf("shell-%08x", digest.Sum32())
	op.OnStartup(id, func(ctx context.Context) error {
		s, err := newSession(ctx, a)
		a.session.Store(s)
		return err
	})
	op.OnLead(id, func(ctx context.Context) error { a.session.Load().lead(ctx); return nil })
	op.OnCleanup(id, func(context.Context) error { a.session.Load().close(); return nil })
	a.observe(op)
	return a.serveWebhooks(op)
}

var namespaceKind = corev1.SchemeGroupVersion.WithKind("Namespace")

// observe has the engine watch each kind once, however many bindings share it.
func (a *adapter) observe(op *runtime.Operator) {
	observed := map[schema.GroupVersionKind]bool{}
	for _, h := range a.hooks {
		for _, s := range h.sources {
			if r := s.resource; r.discovered && r.kind.Group != "" {
				describe := runtime.WithClusterResource
				if r.namespaced {
					describe = runtime.WithResource
				}
				op.Configure(describe(r.kind.GroupVersion().String(), r.kind.Kind, r.plural))
			}
			for _, kind := range s.needs() {
				if !observed[kind] {
					adapt.From(op, s.place, func() { a.observeKind(op, kind) })
				}
				observed[kind] = true
				adapt.ObserveIn(op, kind, s.selector.namespaces)
			}
		}
	}
}

func (a *adapter) observeKind(op *runtime.Operator, kind schema.GroupVersionKind) {
	handler.For[unstructured.Unstructured](op, kind.GroupVersion().String(), kind.Kind).Observe(handler.Observer[unstructured.Unstructured]{
		Put:    func(o *unstructured.Unstructured) { a.session.Load().receive(news{kind: kind, object: o}) },
		Remove: func(o *unstructured.Unstructured) { a.session.Load().receive(news{kind: kind, object: o, gone: true}) },
		Listed: func() { a.session.Load().receive(news{kind: kind}) },
	})
}
