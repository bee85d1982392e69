package operatortest

import (
	"time"

	"github.com/gopf-dev/gopf/internal/testenv/faultproxy"
)

// CrashWith is Crash with subtests of the caller's making, so that they may fail.
var CrashWith = crash

// SlowWatches restarts the operator behind a proxy. The func that it returns holds
// events back for well over the time after which the operator counts as idle.
func (e *Env) SlowWatches() (delayEvents func()) {
	proxy, err := faultproxy.Start(e.route)
	e.must(err)
	e.route, e.undo = proxy.Config(), append([]func(){proxy.Close}, e.undo...)
	e.Restart()
	return func() { time.AfterFunc(4*lull, proxy.HoldWatches()) }
}
