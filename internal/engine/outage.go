package engine

import (
	"sync/atomic"
	"time"
)

// minOutage tells an outage from a request that happened to fail.
const minOutage = 5 * time.Second

// outage notices when every request for a kind has been failing for a while.
type outage struct {
	// since is when the first of the failing requests began, or nil.
	since, seen atomic.Pointer[time.Time]
}

func (o *outage) note(began time.Time, failed bool, now func() time.Time) {
	since := o.since.Load()
	if since == nil && failed {
		since = new(began)
		o.since.Store(since)
	}
	switch {
	case since == nil:
	case !failed:
		o.since.Store(nil)
	case time.Since(*since) > minOutage:
		o.seen.Store(new(now()))
	}
}

func (o *outage) lastSeen() time.Time {
	if seen := o.seen.Load(); seen != nil {
		return *seen
	}
	return time.Time{}
}
