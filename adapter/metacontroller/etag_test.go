package metacontroller

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestExpiredAnswerIsFreed(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		spec := &hookSpec{Webhook: webhookSpec{URL: "http://127.0.0.1/sync"}}
		etag := &spec.Webhook.ETag
		etag.Enabled, etag.CacheTimeoutSeconds, etag.CacheCleanupSeconds = true, 10, 10
		h, err := newHook("sync", spec, nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		var memo tagged
		memo.keep(h, answer{body: []byte("{}"), etag: "a", received: time.Now()})
		for i, want := range []struct{ used, held bool }{{true, true}, {false, true}, {false, false}} {
			time.Sleep(7 * time.Second)
			if used, held := memo.last(h).etag == "a", memo.byHook[h].Load() != nil; used != want.used || held != want.held {
				t.Errorf("after %d s: used %v and held %v, want %+v", 7*(i+1), used, held, want)
			}
		}
	})
}
