package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// access uses the credentials that Docker or Podman has stored.
func access(ctx context.Context, more ...remote.Option) []remote.Option {
	return append(more, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
}

// explain adds the fix to a registry's refusal.
func explain(err error, ref name.Reference) error {
	if refusal, ok := errors.AsType[*transport.Error](err); ok && (refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden) {
		return fmt.Errorf("%w: check the name, and log in with \"docker login %s\" or point DOCKER_CONFIG at stored credentials", err, ref.Context().RegistryStr())
	}
	return err
}

// CheckPush says why a push would be refused, so that no build is wasted.
func CheckPush(ctx context.Context, tag name.Tag) error {
	if err := remote.CheckPushPermission(tag, authn.DefaultKeychain, boundTransport{ctx}); err != nil {
		return errors.Join(context.Cause(ctx), fmt.Errorf("cannot push to %s: %w", tag, explain(err, tag)))
	}
	return nil
}

// boundTransport lets a signal end a library call that takes no context.
type boundTransport struct{ ctx context.Context }

func (t boundTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	return remote.DefaultTransport.RoundTrip(request.WithContext(t.ctx))
}

// Push uploads what the registry lacks, and writes a line for each quarter that is done.
func (i *Image) Push(ctx context.Context, tag name.Tag, progress io.Writer) error {
	_, _ = fmt.Fprintf(progress, "Pushing %s\n", tag)
	updates := make(chan v1.Update, 64)
	var reporting sync.WaitGroup
	defer reporting.Wait()
	reporting.Go(func() {
		var shown int64
		for update := range updates {
			const megabyte = 1 << 20
			if quarter := 4 * update.Complete / max(update.Total, megabyte); quarter > shown {
				shown = quarter
				_, _ = fmt.Fprintf(progress, "  %.1f of %.1f MiB\n", float64(update.Complete)/megabyte, float64(update.Total)/megabyte)
			}
		}
	})
	if err := remote.Push(tag, i.top, access(ctx, remote.WithProgress(updates))...); err != nil {
		return errors.Join(context.Cause(ctx), fmt.Errorf("push to %s: %w", tag, explain(err, tag)))
	}
	return nil
}
