package core

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/testenv/faultproxy"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

const (
	finalizers         = `["` + bed.Name + `/finalizer"]`
	ledgerInStatus     = `status.gopf["` + bed.Name + `"]`
	ledgerKey          = bed.Name + "/gopf-ledger"
	ledgerInAnnotation = `metadata.annotations["` + ledgerKey + `"]`
)

var errDown = errors.New("backend is down")

type widgetFunc = handler.Func[bed.Widget]

// hourly keeps a retry from coming by itself: it takes Advance or an edit.
var hourly = handler.Backoff(time.Hour, time.Hour)

// change is an update handler that notes "<id> <old size>><new size> <paths>".
func change(b *bed.Bed, id string) widgetFunc {
	return func(_ context.Context, r *bed.Request) (any, error) {
		old := "nil"
		if r.Old != nil {
			old = r.Old.Spec.Size
		}
		b.Calls.Add("%s %s>%s %s", id, old, r.Object.Spec.Size, paths(r.Diff))
		return nil, nil
	}
}

func paths(diff handler.Diff) string {
	var all []string
	for _, c := range diff {
		all = append(all, c.Path)
	}
	return strings.Join(all, ",")
}

// unless calls fn, and then fails until mended is set.
func unless(mended *atomic.Bool, fn widgetFunc) widgetFunc {
	return func(ctx context.Context, r *bed.Request) (any, error) {
		works := mended.Load()
		result, err := fn(ctx, r)
		if !works {
			return nil, errDown
		}
		return result, err
	}
}

// gated calls fn, and then waits at the gate.
func gated(gate bed.Gate, fn widgetFunc) widgetFunc {
	return func(ctx context.Context, r *bed.Request) (any, error) {
		result, err := fn(ctx, r)
		return result, errors.Join(err, gate.Pass(ctx))
	}
}

func returning(result any) widgetFunc {
	return func(context.Context, *bed.Request) (any, error) { return result, nil }
}

// onWrite runs fault in place of each of the operator's writes to a path with the suffix.
func onWrite(b *bed.Bed, suffix string, fault faultproxy.Interceptor) (remove func()) {
	return b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if faultproxy.Describe(r).IsWrite() && strings.HasSuffix(r.URL.Path, suffix) {
			fault(w, r, forward)
		} else {
			forward.ServeHTTP(w, r)
		}
	})
}

// beforeFirstWrite makes sure that something happens between the operator's read and its write.
func beforeFirstWrite(b *bed.Bed, suffix string, race func()) {
	var done atomic.Bool
	onWrite(b, suffix, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if !done.Swap(true) {
			race()
		}
		forward.ServeHTTP(w, r)
	})
}

func containsAll(text string, parts ...string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

// untilSize calls fn, and returns once the operator has heard of that spec.size.
func untilSize(fn widgetFunc, size string) widgetFunc {
	return func(ctx context.Context, r *bed.Request) (any, error) {
		result, err := fn(ctx, r)
		return result, errors.Join(err, wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(context.Context) (bool, error) {
			latest, err := r.Latest()
			return err == nil && latest.Spec.Size == size, err
		}))
	}
}
