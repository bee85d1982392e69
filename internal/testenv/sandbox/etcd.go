package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

func (s *Sandbox) startEtcd(ctx context.Context) error {
	launcher, err := s.workspace.launcher(etcdName, s.binaries.etcd)
	if err != nil {
		return err
	}
	etcd := &envtest.Etcd{Path: launcher, DataDir: s.workspace.path("data"), StartTimeout: startTimeout}
	// Some versions have this flag but leave it out of their help text, so try it.
	probe := exec.CommandContext(ctx, s.binaries.etcd, "--unsafe-no-fsync", "--version")
	probe.Env = []string{"ETCD_UNSUPPORTED_ARCH=arm64"}
	if probe.Run() == nil {
		etcd.Configure().Enable("unsafe-no-fsync")
	}
	s.plane.Etcd = etcd
	return s.run(etcdName, etcd)
}

// BackUpEtcd copies etcd's data directory, for [Sandbox.RestoreEtcd]. etcd is down
// meanwhile, and the API server waits for it.
func (s *Sandbox) BackUpEtcd(ctx context.Context) error {
	return s.maintain(ctx, func() error { return s.copyData(s.plane.Etcd.DataDir, s.workspace.path("backup")) })
}

// RestoreEtcd kills the API server, puts the last backup in the place of etcd's data,
// and waits until a new API server is ready. The controller manager keeps its caches.
func (s *Sandbox) RestoreEtcd(ctx context.Context) error {
	backup := s.workspace.path("backup")
	if _, err := os.Stat(backup); err != nil {
		return fmt.Errorf("find etcd's backup: %w", err)
	}
	return s.maintain(ctx, func() error {
		return s.withoutAPIServer(ctx, func() error { return s.copyData(backup, s.plane.Etcd.DataDir) })
	})
}

func (s *Sandbox) copyData(from, to string) error {
	return s.without(etcdName, s.plane.Etcd, func() error {
		return errors.Join(os.RemoveAll(to), os.CopyFS(to, os.DirFS(from)))
	})
}

// CompactEtcd discards etcd's history up to its current revision. Reads at an
// older resource version then fail with 410 Gone, unless the API server's watch
// cache can answer them; [Sandbox.RestartAPIServer] empties that cache.
func (s *Sandbox) CompactEtcd(ctx context.Context) error {
	revision, err := s.etcdRevision(ctx)
	if err != nil {
		return err
	}
	_, err = s.callEtcd(ctx, "kv/compaction", map[string]any{"revision": revision, "physical": true})
	if err != nil && !strings.Contains(err.Error(), "has been compacted") {
		return fmt.Errorf("compact etcd: %w", err)
	}
	return nil
}

func (s *Sandbox) etcdRevision(ctx context.Context) (int64, error) {
	var status struct {
		Header struct {
			Revision int64 `json:"revision,string"`
		} `json:"header"`
	}
	reply, err := s.callEtcd(ctx, "maintenance/status", map[string]any{})
	if err == nil {
		err = json.Unmarshal(reply, &status)
	}
	if err != nil {
		return 0, fmt.Errorf("read etcd's revision: %w", err)
	}
	return status.Header.Revision, nil
}

// callEtcd uses etcd's JSON gateway, which spares us its gRPC client.
func (s *Sandbox) callEtcd(ctx context.Context, method string, request map[string]any) ([]byte, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.plane.Etcd.URL.JoinPath("v3", method).String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	reply, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", resp.Status, reply)
	}
	return reply, err
}
