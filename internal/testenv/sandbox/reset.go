package sandbox

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
)

// origin is the state of a sandbox that nobody has used yet.
type origin struct {
	revision int64
	groups   sets.Set[string]
}

func (s *Sandbox) noteOrigin(ctx context.Context) (err error) {
	if s.origin.revision, err = s.etcdRevision(ctx); err != nil {
		return err
	}
	s.origin.groups, err = s.apiGroups()
	return err
}

func (s *Sandbox) apiGroups() (sets.Set[string], error) {
	client, err := discovery.NewDiscoveryClientForConfig(s.Config)
	if err != nil {
		return nil, err
	}
	list, err := client.ServerGroups()
	if err != nil {
		return nil, err
	}
	names := sets.New[string]()
	for _, group := range list.Groups {
		names.Insert(group.Name)
	}
	return names, nil
}

// Reset stops the controllers and removes every object that was made since
// the API server first became ready, CRDs included. It deletes them in etcd, so no
// finalizer or webhook can object. Edits of the server's own objects stay.
func (s *Sandbox) Reset(ctx context.Context) error {
	s.stopControllers()
	if err := s.deleteNewKeys(ctx); err != nil {
		return fmt.Errorf("empty etcd: %w", err)
	}
	return await(ctx, func(context.Context) error {
		groups, err := s.apiGroups()
		if left := groups.Difference(s.origin.groups); len(left) > 0 {
			return fmt.Errorf("the API server still serves %s", sets.List(left))
		}
		return err
	})
}

func (s *Sandbox) deleteNewKeys(ctx context.Context) error {
	const maxOperations = 128 // in one of etcd's transactions
	type entry struct {
		Key []byte `json:"key"`
	}
	var found struct{ Kvs []entry }
	reply, err := s.callEtcd(ctx, "kv/range", map[string]any{
		"key": []byte("/registry/"), "range_end": []byte("/registry0"), "keys_only": true, "min_create_revision": s.origin.revision + 1,
	})
	if err != nil {
		return err
	}
	if err := json.Unmarshal(reply, &found); err != nil {
		return err
	}
	for entries := range slices.Chunk(found.Kvs, maxOperations) {
		var deletions []map[string]entry
		for _, e := range entries {
			deletions = append(deletions, map[string]entry{"request_delete_range": e})
		}
		if _, err := s.callEtcd(ctx, "kv/txn", map[string]any{"success": deletions}); err != nil {
			return err
		}
	}
	return nil
}
