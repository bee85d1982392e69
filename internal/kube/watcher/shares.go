package watcher

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/kube/shard"
	"github.com/gopf-dev/gopf/internal/object"
)

// keeps reports whether the sink is to have an object. A share that was gained after the
// listing began counts only from the next, which alone is sure to have all its objects.
func (s *stream) keeps(o *object.Object) bool {
	options := &s.feed.watcher.options
	return options.Scope.Contains(o.Namespace) && (options.Owner == nil || options.Shares.HasHad(options.Owner(o), s.epoch))
}

// isOutdated reports whether the Shares have changed since a stream began.
func (s *stream) isOutdated() bool { return s.epoch != s.feed.watcher.options.Shares.Epoch() }

func (f *feed) covers(uid types.UID) bool {
	return f.watcher.options.Shares.HasHad(uid, shard.Epoch(f.epoch.Load()))
}

// Covers reports whether the sink has a listing of a namespace that began after the share of a UID was gained.
func (w *Watcher) Covers(namespace string, uid types.UID) bool {
	f := w.feedOf(namespace)
	return w.options.Shares == nil || f != nil && f.covers(uid)
}

// CoversAll is Covers for every namespace that has been listed. Of those that fail now, it waits only for the given one.
func (w *Watcher) CoversAll(namespace string, uid types.UID) bool {
	return !slices.ContainsFunc(w.feeds, func(f *feed) bool {
		return f.delivered.Load() != nil && !f.covers(uid) && (!f.reported.Load() || f == w.feedOf(namespace))
	})
}
