package metacontroller

import (
	"sync/atomic"
	"time"
)

// tagged holds, in one parent's memo, each hook's last answer that had an ETag.
type tagged struct{ byHook map[*hook]*keptAnswer }

// keptAnswer is emptied by its cleanup timer, if it has one.
type keptAnswer struct {
	atomic.Pointer[answer]
	cleanup *time.Timer
}

// last is the zero answer if h has none, or it has expired.
func (t *tagged) last(h *hook) answer {
	if t == nil {
		return answer{}
	}
	if kept := t.byHook[h]; kept != nil {
		if a := kept.Load(); a != nil && (h.etagLife <= 0 || time.Since(a.received) <= h.etagLife) {
			return *a
		}
	}
	return answer{}
}

func (t *tagged) keep(h *hook, a answer) {
	if t == nil {
		return
	}
	if old := t.byHook[h]; old != nil && old.cleanup != nil {
		old.cleanup.Stop()
	}
	if delete(t.byHook, h); !h.usesETag || a.etag == "" {
		return
	}
	kept := &keptAnswer{}
	kept.Store(&a)
	if h.etagLife > 0 && h.etagCleanup > 0 {
		kept.cleanup = time.AfterFunc(time.Until(a.received.Add(h.etagLife+h.etagCleanup)), func() { kept.Store(nil) })
	}
	if t.byHook == nil {
		t.byHook = map[*hook]*keptAnswer{}
	}
	t.byHook[h] = kept
}
