package external_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/handler/external"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/testenv/modelrun"
	"github.com/gopf-dev/gopf/internal/testenv/modelserver"
	"github.com/gopf-dev/gopf/status"
)

const (
	hintKey  = modelrun.Name + "/gopf-id-db"
	retryKey = modelrun.Name + "/gopf-retry"
	period   = 5 * time.Minute
)

// stage is an operator with one resource, between models of the API server and of the outside.
type stage struct {
	t interface {
		Helper()
		Fatal(...any)
		Fatalf(string, ...any)
	}
	*outside
	server  *modelserver.Server
	process *modelrun.Process
	// register, if set, takes the place of the one call to Manage.
	register func(*handler.Kind[database], external.Resource[database, state])
	options  []handler.Option
	operator handler.Registry
	// judge, if set, decides on the operator's writes.
	judge   func(*modelrun.Process) modelserver.Fault
	writes  atomic.Int64
	retries int
}

func key(name string) modelserver.Key { return modelserver.Key{Kind: "Database", Name: name} }

func (s *stage) note(what ...any) { s.with(func() { s.record(what...) }) }

func (s *stage) start() {
	var running *modelrun.Process
	connection := modelserver.Connection{Server: s.server, Stored: func(modelserver.Write, string) { s.writes.Add(1) }}
	if s.judge != nil {
		connection.Judge = func(modelserver.Write) modelserver.Fault { return s.judge(running) }
	}
	var err error
	s.process, err = modelrun.Start(connection, func(op handler.Registry, p *modelrun.Process) {
		running, s.operator = p, op
		kind, resource := handler.For[database](op, modelserver.APIVersion, "Database", s.options...), s.resource(process{p.Alive, p.Kill})
		if s.register != nil {
			s.register(kind, resource)
		} else {
			external.Manage(kind, "db", resource)
		}
	}, nil)
	if err != nil {
		s.t.Fatal(err)
	}
}

// settle lets the operator get as far as it can with no time passing, and starts it again after each crash.
func (s *stage) settle() {
	for synctest.Wait(); s.process.Alive.Err() != nil; synctest.Wait() {
		_ = s.process.Stop() // a dead process has no error
		s.note("restart")
		s.start()
	}
}

func (s *stage) restart() {
	s.process.Kill()
	s.settle()
}

func (s *stage) pass(d time.Duration) {
	for step := max(d/8, time.Millisecond); d > 0; d -= step {
		time.Sleep(min(d, step))
		s.settle()
	}
}

func (s *stage) create(name string, spec jsondoc.Doc) {
	s.note("create ", name, spec)
	s.server.Create(key(name), jsondoc.Doc{"spec": spec})
	s.settle()
}

func (s *stage) edit(name string, spec jsondoc.Doc) {
	s.note("edit ", name, spec)
	s.server.Patch(key(name), jsondoc.Doc{"spec": spec})
	s.settle()
}

func (s *stage) annotate(name, annotation string, value any) {
	s.note("annotate ", name, " ", annotation, "=", value)
	s.server.Patch(key(name), jsondoc.Doc{"metadata": jsondoc.Doc{"annotations": jsondoc.Doc{annotation: value}}})
	s.settle()
}

func (s *stage) retry(name string) {
	s.retries++
	s.annotate(name, retryKey, fmt.Sprint(s.retries))
}

func (s *stage) remove(name string) {
	s.note("delete ", name)
	s.server.Delete(key(name))
	s.settle()
}

// copyTo makes an object from another, as a backup has it.
func (s *stage) copyTo(name string, original jsondoc.Doc) {
	s.note("copy or restore ", name, original["spec"])
	metadata := jsondoc.Child(original, "metadata")
	s.server.Create(key(name), jsondoc.Doc{"spec": original["spec"], "metadata": jsondoc.Doc{"annotations": metadata["annotations"], "finalizers": metadata["finalizers"]}})
}

// restore gives an object a new UID and no status, behind the operator's back.
func (s *stage) restore(name string) {
	s.process.Kill()
	_ = s.process.Stop() // a dead process has no error
	backup := s.server.Get(key(name)).Object
	s.server.Patch(key(name), jsondoc.Doc{"metadata": jsondoc.Doc{"finalizers": nil}})
	s.server.Delete(key(name))
	s.copyTo(name, backup)
	s.start()
	s.settle()
}

// reason is that of Ready, or "gone".
func (s *stage) reason(name string) string {
	reason, _, _ := strings.Cut(s.ready(name), " ")
	return reason
}

func (s *stage) ready(name string) string {
	o := s.server.Get(key(name))
	if o == nil {
		return "gone"
	}
	ready, _ := status.Fields(jsondoc.Child(o.Object, "status")).Condition("Ready")
	return ready.Reason + " " + ready.Message
}
