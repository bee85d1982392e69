package operator

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/gopf-dev/gopf/internal/deploy/manifests"
	"github.com/gopf-dev/gopf/internal/registry"
)

// deafLimit is long enough for a control plane to restart.
const deafLimit = 5 * time.Minute

func (r *runner) addChecks(mgr manager.Manager) error {
	return errors.Join(mgr.AddHealthzCheck(string(r.Name), r.checkHealth), mgr.AddReadyzCheck(string(r.Name), r.checkReady))
}

func (r *runner) checkReady(*http.Request) error {
	if !r.startedUp.Load() {
		return errors.New("the operator is starting up")
	}
	if r.election == nil {
		return r.engine.Problem()
	}
	return errors.Join(r.engine.Problem(), r.election.Problem())
}

// checkHealth fails only for what a restart might mend.
func (r *runner) checkHealth(request *http.Request) error {
	if !r.startedUp.Load() { // probe handlers may rely on what the start-up handlers make
		return nil
	}
	problems := []error{r.deafness.check(r.engine.Problem(), r.Now())}
	for _, hook := range r.Registry.HooksAt(registry.Probe) {
		if err := hook.Call(request.Context()); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", hook.ID, err))
		}
	}
	return errors.Join(problems...)
}

// deafness times how long every probe has found a watch cut off from the server.
type deafness struct {
	mu    sync.Mutex
	since time.Time
}

func (d *deafness) check(problem error, now time.Time) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case !isCutOff(problem):
		d.since = time.Time{}
	case d.since.IsZero():
		d.since = now
	case now.Sub(d.since) >= deafLimit:
		return fmt.Errorf("cut off from the API server for over %v: %w", deafLimit, problem)
	}
	return nil
}

// isCutOff is false for a missing kind or permission, and whatever else the server
// would tell a new process too.
func isCutOff(problem error) bool {
	if joined, ok := problem.(interface{ Unwrap() []error }); ok {
		return slices.ContainsFunc(joined.Unwrap(), isCutOff)
	}
	_, network := errors.AsType[net.Error](problem)
	return network || apierrors.IsUnauthorized(problem)
}

// probedManager keeps a manager's checks, to answer probes with the reasons that
// controller-runtime's own endpoints withhold.
type probedManager struct {
	manager.Manager
	health, ready, admission checks
}

func (m *probedManager) AddHealthzCheck(_ string, check healthz.Checker) error {
	m.health = append(m.health, check)
	return nil
}

func (m *probedManager) AddReadyzCheck(_ string, check healthz.Checker) error {
	m.ready = append(m.ready, check)
	return nil
}

func (m *probedManager) probes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/healthz", m.health)
	mux.HandleFunc("/readyz", func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get(manifests.ProbeHeader) == manifests.AdmissionProbe {
			m.admission.ServeHTTP(w, request)
		} else {
			m.ready.ServeHTTP(w, request)
		}
	})
	// The image may have no sleep program, and Kubernetes 1.29 has no sleep action.
	mux.HandleFunc(manifests.PreStopPath, func(_ http.ResponseWriter, request *http.Request) { pause(request.Context(), manifests.PreStopDelay) })
	return mux
}

type checks []healthz.Checker

func (c checks) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var problems []error
	for _, check := range c {
		problems = append(problems, check(request))
	}
	if err := errors.Join(problems...); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "ok")
}
