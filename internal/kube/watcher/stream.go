package watcher

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/clock"

	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/kube/shard"
	"github.com/gopf-dev/gopf/internal/object"
)

// stream is both ends of one reflector: its source and its store.
type stream struct {
	ctx context.Context
	// end makes the feed start over.
	end       context.CancelFunc
	feed      *feed
	resource  *kube.Resource
	namespace string
	began     time.Time
	epoch     shard.Epoch

	listed atomic.Bool
	// heard is how long after began the server was last known to be the one that was listed.
	heard atomic.Int64
	// resuming is set once the next watch would not be the listing's first.
	resuming bool
	// streaming is set while the listing comes over the watch itself.
	streaming bool
}

// item is an Object as the reflector needs to see it.
type item struct{ *object.Object }

func (*item) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (i *item) DeepCopyObject() runtime.Object { return i }

func (i *item) GetObjectMeta() metav1.Object {
	meta := &metav1.ObjectMeta{Namespace: i.Namespace, Name: i.Name, ResourceVersion: i.ResourceVersion}
	if i.Name == "" { // a bookmark, whose annotation may end a streamed listing
		meta.Annotations = i.Annotations()
	}
	return meta
}

func (s *stream) List(options metav1.ListOptions) (runtime.Object, error) {
	return s.ListWithContext(s.ctx, options)
}

func (s *stream) Watch(options metav1.ListOptions) (watch.Interface, error) {
	return s.WatchWithContext(s.ctx, options)
}

// ListWithContext ignores the reflector's resource version, which would allow a
// stale answer: one that lacks a stored success would have a handler run again.
func (s *stream) ListWithContext(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	options := s.feed.watcher.options
	list := &metainternalversion.List{}
	s.streaming = false
	collect := func(o *object.Object) {
		if s.keeps(o) {
			list.Items = append(list.Items, &item{options.shrunk(o, len(list.Items))})
		}
	}
	// One page is parsed while the next is fetched.
	var parsing errgroup.Group
	page, spare := &bytes.Buffer{}, &bytes.Buffer{}
	for next := (metav1.ListOptions{LabelSelector: options.Selector}); ; page, spare = spare, page {
		var position metav1.ListMeta
		err := s.feed.pager.Fetch(ctx, s.resource, s.namespace, next, page)
		if err == nil {
			err = json.Unmarshal(object.Member(page.Bytes(), "metadata"), &position)
		}
		if err := cmp.Or(parsing.Wait(), err); err != nil {
			return nil, &watchError{s.resource.Kind.Kind, err}
		}
		text := page.Bytes()
		parsing.Go(func() error { return options.Parser.ParseItems(text, collect) })
		if next.Continue = position.Continue; next.Continue == "" {
			list.ResourceVersion = position.ResourceVersion
			return list, parsing.Wait()
		}
	}
}

func (options *Options) shrunk(o *object.Object, position int) *object.Object {
	if options.Shrink == nil || position < object.PackFrom {
		return o
	}
	return options.Shrink(o)
}

func (s *stream) WatchWithContext(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.LabelSelector = s.feed.watcher.options.Selector
	s.streaming = options.SendInitialEvents != nil
	if s.streaming && s.feed.pagesOnly.Load() {
		return nil, errors.New("the server streams no listings") // the reflector then lists
	}
	listed := s.listed.Load()
	events, err := openEvents(ctx, s, options)
	if err != nil {
		// A server that cannot stream listings is no problem: the reflector then lists.
		if listed || !kube.IsRefusal(err) && !apierrors.IsInternalError(err) && !kube.LacksPermission(err) {
			s.feed.fail(ctx, err)
		}
		// A server that was away may come back with another history, which only a listing shows.
		if listed && !apierrors.IsTooManyRequests(err) {
			s.end()
		}
		return nil, &watchError{s.resource.Kind.Kind, err}
	}
	if s.resuming && !s.hasSameHistory(ctx, options.ResourceVersion) {
		events.Close()
		return nil, errOtherHistory
	}
	if listed {
		s.feed.recover()
	}
	s.resuming = listed
	return watch.NewStreamWatcherWithLogger(s.feed.watcher.options.Log.V(2), events, apierrors.NewClientErrorReporter(500, "GET", "ClientWatchDecoding")), nil
}

func (s *stream) Replace(items []any, version string) error {
	options := s.feed.watcher.options
	listing := Listing{Namespace: s.namespace, Began: s.began, Objects: make([]*object.Object, 0, len(items))}
	listing.First, listing.Rewound = !s.feed.synced.Load(), object.Precedes(version, s.feed.reached)
	for _, listed := range items {
		if o := listed.(*item).Object; s.keeps(o) {
			listing.Objects = append(listing.Objects, o)
		}
	}
	s.listed.Store(true) // first, so that a Relist from now on is not taken to be answered by this listing
	options.Sink.Replace(s.ctx, listing)
	s.feed.epoch.Store(uint64(s.epoch))
	s.feed.delivered.Store(&s.namespace)
	s.resuming = s.streaming
	s.hear()
	s.feed.listed()
	if s.streaming {
		s.feed.recover()
	}
	if s.isOutdated() {
		s.end()
	}
	return nil
}

func (s *stream) Add(listed any) error    { return s.deliver(watch.Added, listed) }
func (s *stream) Update(listed any) error { return s.deliver(watch.Modified, listed) }
func (s *stream) Delete(listed any) error { return s.deliver(watch.Deleted, listed) }
func (*stream) Resync() error             { return nil }

func (s *stream) deliver(eventType watch.EventType, listed any) error {
	switch options, o := &s.feed.watcher.options, listed.(*item).Object; {
	case s.keeps(o):
		options.Sink.Event(s.ctx, eventType, o)
	case options.LeftOut != nil && options.Scope.Contains(o.Namespace):
		options.LeftOut(eventType, o)
	}
	return nil
}

// abortableClock ends the reflector's sleeps with its context, which one of them ignores.
type abortableClock struct {
	clock.RealClock
	ctx context.Context
}

func (c abortableClock) After(d time.Duration) <-chan time.Time {
	fired := make(chan time.Time, 1)
	ctx, cancel := context.WithTimeout(c.ctx, d)
	context.AfterFunc(ctx, func() {
		cancel()
		fired <- time.Now()
	})
	return fired
}
