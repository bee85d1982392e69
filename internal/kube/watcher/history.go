package watcher

import (
	"context"
	"errors"
	"time"

	"github.com/gopf-dev/gopf/internal/object"
)

// A server whose etcd has been restored accepts a watch from a version of the history
// that it has lost. It says nothing until it has caught up, and then goes on as if
// nothing had happened. Behind a load balancer, no request need fail meanwhile.

const (
	// quickestRestore is less than any API server takes to start on other data and catch up.
	quickestRestore = 5 * time.Second
	// A proxy that keeps cutting watches off must not cost a listing each time.
	precautionBurst    = 3
	precautionInterval = 10 * time.Minute
)

var errOtherHistory = errors.New("the server may have been restored since the watch ended")

func (s *stream) hear() { s.heard.Store(int64(time.Since(s.began))) }

// hasSameHistory reports whether a watch that has just been resumed can be believed.
// A server that is behind shows it. One that has had the time to catch up does not.
func (s *stream) hasSameHistory(ctx context.Context, resumedFrom string) bool {
	if unheard := time.Since(s.began) - time.Duration(s.heard.Load()); unheard >= quickestRestore && s.feed.precautions.Allow() {
		return false
	}
	present, err := s.resource.Version(ctx, s.namespace)
	return err == nil && !object.Precedes(present, resumedFrom)
}
