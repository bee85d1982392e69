package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/gopf-dev/gopf/internal/kube/connect"
	"github.com/gopf-dev/gopf/internal/kube/lease"
	"github.com/gopf-dev/gopf/internal/registry"
)

const podNamespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

// election is a *lease.Lease or a *lease.Replica.
type election interface {
	IsHeld() bool
	Problem() error
}

// standForElection does not use the manager's election, which would compete before
// the start-up handlers have succeeded, and release the Lease under running handlers.
func (r *runner) standForElection(mgr manager.Manager) error {
	leases, err := coordinationv1.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	options := lease.Options{
		Client: leases, Namespace: r.leaseNamespace(), Name: r.Lease(),
		Duration: cmp.Or(r.LeaseDuration, lease.DefaultDuration), Log: r.log,
	}
	if r.Shard {
		r.election = lease.NewReplica(options)
	} else {
		r.election = lease.New(options)
	}
	return nil
}

// validateSharding refuses what would not hold across replicas, or would gain nothing from them.
func (o *Operator) validateSharding() error {
	var problems []error
	for _, kind := range o.Registry.Kinds {
		for _, h := range kind.Handlers {
			if h.Limits.TurnKey != nil {
				problems = append(problems, fmt.Errorf("%s: handler %q takes turns, which holds only within one replica: use --leader-elect in place of --shard, or remove TakeTurns", h.Source, h.ID))
			}
		}
	}
	if !slices.ContainsFunc(o.Registry.Kinds, func(kind *registry.Kind) bool { return len(kind.Handlers) > 0 }) {
		problems = append(problems, errors.New("the operator has no handlers of single objects to share out: use --leader-elect in place of --shard"))
	}
	return errors.Join(problems...)
}

// Lease is the name of the operator's Lease.
func (o *Operator) Lease() string { return cmp.Or(o.LeaseName, string(o.Name)) }

func (o *Operator) leaseNamespace() string {
	if o.LeaseNamespace != "" {
		return o.LeaseNamespace
	}
	if o.Config == nil {
		if found, err := connect.Find("", ""); err == nil {
			return found.Namespace
		}
	}
	own, _ := os.ReadFile(podNamespaceFile) // absent outside a Pod
	return cmp.Or(strings.TrimSpace(string(own)), "default")
}

// lead calls handlers from when this replica may until it has to stop.
func (r *runner) lead(ctx context.Context) error {
	work := func(held context.Context) error {
		defer context.AfterFunc(held, func() { r.loseLease(nil) })()
		r.log.Info("Operator started", "operator", string(r.Name))
		defer r.log.Info("Operator stopped")
		defer context.AfterFunc(ctx, func() { r.log.Info("Stopping", "grace", r.Grace.String()) })()
		return r.work(ctx)
	}
	switch election := r.election.(type) {
	case *lease.Lease:
		return election.Lead(ctx, work)
	case *lease.Replica:
		return election.Share(ctx, r.engine.Shares(), work)
	}
	select {
	case <-ctx.Done():
		return nil
	case <-r.elected:
		return work(r.lease)
	}
}
