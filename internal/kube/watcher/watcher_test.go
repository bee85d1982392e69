package watcher

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/testenv/modelserver"
)

// link stands between a watcher and its server.
type link func(r *http.Request, server http.RoundTripper) (*http.Response, error)

// rig is a model server, and the Sink of a watcher of its Widgets.
type rig struct {
	*modelserver.Connection
	t    *testing.T
	link link

	listings, rewinds, objects atomic.Int32
}

func newRig(t *testing.T) *rig {
	return &rig{t: t, Connection: &modelserver.Connection{Server: modelserver.New("Widget"), Alive: t.Context()}}
}

func (r *rig) RoundTrip(request *http.Request) (*http.Response, error) {
	if r.link == nil {
		return r.Connection.RoundTrip(request)
	}
	return r.link(request, r.Connection)
}

func (r *rig) watch() *Watcher {
	cluster, err := kube.Connect(r.Config(), &http.Client{Transport: r}, "test")
	if err != nil {
		r.t.Fatal(err)
	}
	w := New(Options{Cluster: cluster, Parser: object.Parser{Kind: schema.FromAPIVersionAndKind(modelserver.APIVersion, "Widget")}, Sink: r, Log: logr.Discard()})
	var running sync.WaitGroup
	running.Go(func() { w.Run(r.t.Context()) })
	r.t.Cleanup(running.Wait)
	return w
}

func (r *rig) Replace(_ context.Context, listing Listing) {
	r.objects.Store(int32(len(listing.Objects)))
	if r.listings.Add(1); listing.Rewound {
		r.rewinds.Add(1)
	}
}

func (r *rig) Event(_ context.Context, eventType watch.EventType, _ *object.Object) {
	if eventType == watch.Added {
		r.objects.Add(1)
	}
}

func widget(name int) modelserver.Key {
	return modelserver.Key{Kind: "Widget", Name: strconv.Itoa(name)}
}

func (r *rig) create(from, to int) {
	for name := from; name < to; name++ {
		r.Create(widget(name), jsondoc.Doc{})
	}
}

func (r *rig) has(listings, objects int32) {
	r.t.Helper()
	if synctest.Wait(); r.listings.Load() != listings || r.objects.Load() != objects {
		r.t.Fatalf("%d listings and %d objects, want %d and %d", r.listings.Load(), r.objects.Load(), listings, objects)
	}
}

func TestAServerThatIgnoresSendInitialEventsIsListedInPages(t *testing.T) {
	for name, c := range map[string]struct {
		// eachSecond happens for 20 seconds.
		eachSecond func(r *rig, second int)
		objects    int32
	}{
		"quiet":        {func(*rig, int) {}, 3},
		"being edited": {func(r *rig, second int) { r.Patch(widget(0), jsondoc.Doc{"spec": int64(second)}) }, 3},
		"only growing": {func(r *rig, second int) { r.create(3+second, 4+second) }, 23},
		"cut off":      {func(r *rig, _ int) { r.CutWatches() }, 3},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t)
				r.link = func(request *http.Request, server http.RoundTripper) (*http.Response, error) {
					request.URL.RawQuery = strings.ReplaceAll(request.URL.RawQuery, "sendInitialEvents", "ignored")
					return server.RoundTrip(request)
				}
				r.create(0, 3)
				w := r.watch()
				for second := range 20 {
					time.Sleep(time.Second)
					c.eachSecond(r, second)
				}
				if synctest.Wait(); !w.Synced() || r.objects.Load() != c.objects {
					t.Errorf("%d objects, want %d: %v", r.objects.Load(), c.objects, w.Problem())
				}
			})
		})
	}
}

func TestBookmarksThatNeverEndAStreamedListingDoNotHoldItUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.link = func(request *http.Request, server http.RoundTripper) (*http.Response, error) {
			if !request.URL.Query().Has("sendInitialEvents") {
				return server.RoundTrip(request)
			}
			const bookmark = `{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"1"}}}` + "\n"
			body := io.NopCloser(strings.NewReader(strings.Repeat(bookmark, 1000)))
			return &http.Response{StatusCode: http.StatusOK, Body: trickle{body, request.Context()}}, nil
		}
		r.create(0, 3)
		r.watch()
		time.Sleep(2 * listingSilence)
		r.has(1, 3)
	})
}

func TestAWatchIsResumedUnlessARestoreMayHideInTheGap(t *testing.T) {
	for name, c := range map[string]struct {
		quiet             time.Duration
		restore           bool
		createdSince      int
		listings, rewinds int32
	}{
		"cut while it is busy":            {quiet: time.Second, createdSince: 1, listings: 1},
		"moved to a server that's behind": {quiet: time.Second, restore: true, createdSince: 1, listings: 2, rewinds: 1},
		"moved to one that has caught up": {quiet: time.Minute, restore: true, createdSince: 20, listings: 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t)
				var gate sync.RWMutex
				r.link = func(request *http.Request, server http.RoundTripper) (*http.Response, error) {
					gate.RLock()
					defer gate.RUnlock()
					return server.RoundTrip(request)
				}
				restore, kept := r.Backup(), 10
				r.watch()
				r.has(1, 0)
				r.create(0, kept)
				time.Sleep(c.quiet)
				gate.Lock()
				if r.CutWatches(); c.restore {
					restore()
					kept = 0
				}
				r.create(100, 100+c.createdSince)
				gate.Unlock()
				time.Sleep(time.Second)
				if r.has(c.listings, int32(kept+c.createdSince)); r.rewinds.Load() != c.rewinds {
					t.Errorf("%d listings were marked as rewound, want %d", r.rewinds.Load(), c.rewinds)
				}
			})
		})
	}
}

func TestQuietOrOftenCutWatchesCostFewListings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.watch()
		time.Sleep(time.Hour)
		r.has(1, 0)
		for range 59 {
			time.Sleep(time.Minute + 7*time.Second)
			r.CutWatches()
		}
		time.Sleep(time.Second)
		if most := int32(1 + precautionBurst + 66*time.Minute/precautionInterval); r.listings.Load() > most {
			t.Errorf("%d listings, want at most %d", r.listings.Load(), most)
		}
	})
}

// trickle is a reply that comes at 100 bytes a second.
type trickle struct {
	io.ReadCloser
	ctx context.Context
}

func (t trickle) Read(into []byte) (int, error) {
	n, err := t.ReadCloser.Read(into[:min(len(into), 100)])
	select {
	case <-t.ctx.Done():
		return 0, t.ctx.Err()
	case <-time.After(time.Duration(n) * 10 * time.Millisecond):
		return n, err
	}
}

func TestASlowLinkIsListedAndWatched(t *testing.T) {
	const objects = 300 // each takes over a second
	for name, c := range map[string]struct {
		streams, buffers bool
		cutAfter         time.Duration
	}{
		"streamed": {streams: true}, "in pages": {}, "in pages that a proxy passes on whole": {buffers: true},
		"in pages that a proxy cuts off": {cutAfter: 15 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t)
				r.link = func(request *http.Request, server http.RoundTripper) (*http.Response, error) {
					ctx, query := request.Context(), request.URL.Query()
					if query.Has("sendInitialEvents") && !c.streams {
						return &http.Response{StatusCode: http.StatusUnprocessableEntity, Body: http.NoBody}, nil
					}
					if !query.Has("watch") { // the server's own limit
						var cancel context.CancelFunc
						ctx, cancel = context.WithTimeout(ctx, cmp.Or(c.cutAfter, time.Minute))
						t.Cleanup(cancel)
					}
					reply, err := server.RoundTrip(request)
					if err != nil {
						return nil, err
					}
					if reply.Body = (trickle{reply.Body, ctx}); c.buffers && !query.Has("watch") {
						var whole []byte
						whole, err = io.ReadAll(reply.Body)
						reply.Body = io.NopCloser(strings.NewReader(string(whole)))
					}
					if err != nil {
						return nil, err
					}
					return reply, nil
				}
				r.create(0, objects)
				r.watch()
				time.Sleep(15 * time.Minute)
				r.has(1, objects)
				r.Create(widget(objects), jsondoc.Doc{"spec": fmt.Sprintf("%20000s", "takes longer than a watch may be silent")})
				time.Sleep(5 * time.Minute)
				r.has(1, objects+1)
			})
		})
	}
}

func TestPagesGrowAgainAfterASlowOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		var pages atomic.Int32
		r.link = func(request *http.Request, server http.RoundTripper) (*http.Response, error) {
			if request.URL.Query().Has("sendInitialEvents") {
				return &http.Response{StatusCode: http.StatusUnprocessableEntity, Body: http.NoBody}, nil
			}
			if request.URL.Query().Has("limit") && pages.Add(1) == 1 {
				time.Sleep(25 * time.Second)
			}
			return server.RoundTrip(request)
		}
		r.create(0, 1100)
		r.watch()
		time.Sleep(time.Minute)
		if r.has(1, 1100); pages.Load() != 6 { // 250, 62, 124, 248, 250 and the rest
			t.Errorf("%d pages", pages.Load())
		}
	})
}
