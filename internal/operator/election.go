package operator

import (
	"cmp"
	"context"
	"os"
	"strings"

	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/gopf-dev/gopf/internal/kube/connect"
	"github.com/gopf-dev/gopf/internal/kube/lease"
)

const podNamespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

// standForElection does not use the manager's election, which would compete before
// the start-up handlers have succeeded, and release the Lease under running handlers.
func (r *runner) standForElection(mgr manager.Manager) error {
	leases, err := coordinationv1.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	r.election = lease.New(lease.Options{
		Client: leases, Namespace: r.leaseNamespace(), Name: r.leaseName(),
		Duration: cmp.Or(r.LeaseDuration, lease.DefaultDuration), Log: r.log,
	})
	return nil
}

func (o *Operator) leaseName() string { return cmp.Or(o.LeaseName, string(o.Name)) }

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
	if r.election != nil {
		return r.election.Lead(ctx, work)
	}
	select {
	case <-ctx.Done():
		return nil
	case <-r.elected:
		return work(r.lease)
	}
}
