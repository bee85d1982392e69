package sandbox

import (
	"context"
	"fmt"
	"time"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
)

// await calls check until it succeeds. If time runs out, the error includes
// check's last complaint.
func await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w (%w)", context.Cause(ctx), err)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// awaitPaths waits until the API server answers a GET of each path with success.
func awaitPaths(ctx context.Context, cfg *rest.Config, paths ...string) error {
	client, err := discovery.NewDiscoveryClientForConfig(cfg)
	if err != nil {
		return err
	}
	for _, path := range paths {
		err := await(ctx, func(ctx context.Context) error {
			return client.RESTClient().Get().AbsPath(path).Do(ctx).Error()
		})
		if err != nil {
			return fmt.Errorf("wait for %s: %w", path, err)
		}
	}
	return nil
}
