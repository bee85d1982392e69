package cli

import (
	"context"
	"encoding/json"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/kube/lease"
	"github.com/gopf-dev/gopf/internal/kube/shard"
)

// replicaLines names the sharded replica that has an object. It says nothing of an
// operator that is not known to be sharded, since a user may well not read Leases.
func (s *session) replicaLines(ctx context.Context, uid types.UID) (lines string) {
	leases, err := s.leases(ctx)
	if err != nil && s.operator.Shard {
		return fmt.Sprintf("\nReplica:   not known, since the Lease cannot be read: %v\n", err)
	}
	for _, found := range leases.Items {
		table, owner := lease.TableOf(&found), "none just now"
		if table == nil {
			continue
		}
		if member := table.Owner(uid); member != nil {
			owner = fmt.Sprintf("%q", member.Host+"_"+member.ID)
		}
		lines += fmt.Sprintf("\nReplica:   %s, for share %d of the Lease %s/%s\n", owner, shard.Of(uid), found.Namespace, found.Name)
	}
	return lines
}

// leases finds the operator's Lease in whichever namespace it is deployed.
func (s *session) leases(ctx context.Context) (list coordinationv1.LeaseList, err error) {
	resource, err := s.cluster.Discover(ctx, coordinationv1.SchemeGroupVersion.WithKind("Lease"))
	if err != nil {
		return list, err
	}
	byName := fields.OneTermEqualSelector("metadata.name", s.operator.Lease()).String()
	text, err := resource.List(ctx, s.operator.LeaseNamespace, metav1.ListOptions{FieldSelector: byName})
	if err == nil {
		err = json.Unmarshal([]byte(text), &list)
	}
	return list, err
}
