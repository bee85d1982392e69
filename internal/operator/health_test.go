package operator

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gopf-dev/gopf/internal/deploy/manifests"
)

func TestThePreStopHookAnswersAfterItsDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reply, start := httptest.NewRecorder(), time.Now()
		(&probedManager{}).probes().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, manifests.PreStopPath, nil))
		if took := time.Since(start); reply.Code != http.StatusOK || took != 5*time.Second {
			t.Errorf("got %d after %v", reply.Code, took)
		}
	})
}
