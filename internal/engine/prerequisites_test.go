package engine_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/engine"
	"github.com/gopf-dev/gopf/internal/testenv/modelserver"
	"github.com/gopf-dev/gopf/status"
	"github.com/gopf-dev/gopf/timer"
)

// scene is a model server, with a record of the calls on its objects.
type scene struct {
	*testing.T
	*modelserver.Server
	mu     sync.Mutex
	calls  []string
	writes map[string]int
}

func inScene(t *testing.T, test func(*testing.T, *scene)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, &scene{T: t, Server: modelserver.New("Widget", "Role"), writes: map[string]int{}})
	})
}

func (s *scene) connection() modelserver.Connection {
	return modelserver.Connection{Server: s.Server, Stored: func(w modelserver.Write, _ string) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.writes[w.Name]++
	}}
}

func (s *scene) note(what string) handler.Func[widget] {
	return func(_ context.Context, r *request) (any, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.calls = append(s.calls, what+" "+r.Object.Name)
		return nil, nil
	}
}

// saw checks the calls since the last check.
func (s *scene) saw(want ...string) {
	s.Helper()
	time.Sleep(time.Millisecond) // a second call comes through the queue's clock
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.calls, want) {
		s.Fatalf("the calls are %q, want %q", s.calls, want)
	}
	s.calls = nil
}

func (s *scene) takeWrites() (writes map[string]int) {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	writes, s.writes = s.writes, map[string]int{}
	return writes
}

func (s *scene) shows(key modelserver.Key, want string) {
	s.Helper()
	synctest.Wait()
	got := "gone"
	if o := s.Get(key); o != nil {
		ready, _ := status.Fields(jsondoc.Child(o.Object, "status")).Condition("Ready")
		got = strings.TrimSpace(ready.Reason + " " + ready.Message)
	}
	if got != want {
		s.Fatalf("%s is %q, want %q", key.Name, got, want)
	}
}

func widgetKey(name any) modelserver.Key {
	return modelserver.Key{Kind: "Widget", Name: fmt.Sprint(name)}
}

func widgets(op handler.Registry, opts ...handler.Option) *handler.Kind[widget] {
	return handler.For[widget](op, modelserver.APIVersion, "Widget", opts...)
}

func sized(size int64) jsondoc.Doc { return jsondoc.Doc{"spec": jsondoc.Doc{"size": size}} }

func TestPromise26AnOutageOfADependencyCostsTwoWrites(t *testing.T) {
	inScene(t, func(t *testing.T, s *scene) {
		const objects, edited = 300, 200
		var down atomic.Bool
		var lines, whileDown, attempts atomic.Int64
		check := func(context.Context) error {
			if down.Load() {
				return errors.New("connection refused")
			}
			return nil
		}
		work := func(ctx context.Context, r *request) (any, error) {
			if attempts.Store(max(attempts.Load(), int64(r.Attempt))); down.Load() {
				whileDown.Add(1)
			}
			return r.Object.Spec.Size, check(ctx)
		}
		run(t, s.connection(), func(op handler.Registry) {
			kind := widgets(op, handler.DependsOn(handler.NewDependency(op, "postgres", check)))
			kind.OnCreate("create", work)
			kind.OnUpdate("update", work)
			kind.OnSync("sync", func(ctx context.Context, r *request) (any, error) {
				r.ResyncAfter(20 * time.Second)
				return work(ctx, r)
			})
			kind.OnTimer("tick", timer.Every(15*time.Second), func(ctx context.Context, _ *request) (any, error) { return nil, check(ctx) })
			kind.OnDelete("delete", work)
		}, func(options *engine.Options) {
			options.Log = funcr.New(func(_, line string) {
				if !strings.Contains(line, "Handler succeeded") {
					lines.Add(1)
				}
			}, funcr.Options{})
		})
		for i := range objects {
			s.Create(widgetKey(i), sized(0))
		}
		s.takeWrites()

		down.Store(true)
		for i := range edited {
			s.Patch(widgetKey(i), sized(1))
			time.Sleep(10 * time.Millisecond)
		}
		s.Create(widgetKey("new"), sized(0))
		s.Delete(widgetKey(0))
		time.Sleep(70 * time.Second)
		s.shows(widgetKey(1), "Waiting update: waits for postgres, which is down")
		s.shows(widgetKey(objects-1), "Succeeded")
		during := s.takeWrites()
		down.Store(false)
		time.Sleep(10 * time.Second)

		after := s.takeWrites()
		for i := 1; i < objects; i++ {
			want := map[bool]int{true: 1}[i < edited]
			if name := fmt.Sprint(i); during[name] != want || after[name] != want {
				t.Fatalf("%s was written %d times during the outage and %d after, want %d", name, during[name], after[name], want)
			}
			s.shows(widgetKey(i), "Succeeded")
		}
		s.shows(widgetKey(0), "gone")
		s.shows(widgetKey("new"), "Succeeded")
		if during["new"] != 1 || lines.Load() != 2 || attempts.Load() != 1 || whileDown.Load() > 10 {
			t.Errorf("%d writes to a new object, %d lines in the log, up to %d attempts, %d calls while it was down", during["new"], lines.Load(), attempts.Load(), whileDown.Load())
		}
	})
}

func TestAFailureThatNoDependencyExplainsIsRetried(t *testing.T) {
	inScene(t, func(t *testing.T, s *scene) {
		run(t, s.connection(), func(op handler.Registry) {
			widgets(op).OnCreate("create", func(_ context.Context, r *request) (any, error) { return nil, fmt.Errorf("attempt %d", r.Attempt) },
				handler.DependsOn(handler.NewDependency(op, "postgres", func(context.Context) error { return nil })))
		})
		s.Create(theWidget, sized(0))
		time.Sleep(2 * time.Second)
		s.shows(theWidget, "Retrying create: attempt 2")
	})
}

// needs is an object that requires the one that a label names.
func needs(name string) jsondoc.Doc {
	return jsondoc.Doc{"metadata": jsondoc.Doc{"labels": jsondoc.Doc{"needs": name}}}
}

func byLabel(w *widget) string { return w.Labels["needs"] }

var theRole = modelserver.Key{Kind: "Role", Name: "r"}

func (s *scene) rolesRequireWidgets(op handler.Registry) {
	roles := handler.For[widget](op, modelserver.APIVersion, "Role", handler.Requires(widgets(op), byLabel))
	for _, kind := range []*handler.Kind[widget]{widgets(op), roles} {
		kind.OnCreate("create", func(ctx context.Context, r *request) (any, error) {
			if r.Object.Spec.Size < 0 {
				return nil, handler.Permanent(errors.New("too small"))
			}
			return s.note("create")(ctx, r)
		})
		kind.OnUpdate("update", s.note("update"))
		kind.OnDelete("delete", s.note("delete"))
	}
}

func TestPromise25ADependentComesAfterItsTargetAndGoesBefore(t *testing.T) {
	inScene(t, func(t *testing.T, s *scene) {
		p := run(t, s.connection(), s.rolesRequireWidgets)
		s.Create(theRole, needs("w"))
		s.shows(theRole, "Waiting create: waits for Widget default/w, which does not exist")
		s.Create(theWidget, sized(-1))
		s.shows(theRole, "Waiting create: waits for Widget default/w, which is not ready")
		s.Patch(theWidget, sized(1))
		s.saw("create w", "create r")

		s.Delete(theWidget)
		s.shows(theWidget, "Waiting delete: waits for the deletion of Role default/r, which requires this object")
		late := modelserver.Key{Kind: "Role", Name: "late"}
		s.Create(late, needs("w"))
		s.shows(late, "Waiting create: waits for Widget default/w, which is being deleted")
		p.End()
		run(t, s.connection(), s.rolesRequireWidgets)
		s.Patch(theRole, sized(2))
		s.saw("update r")

		s.Delete(theRole)
		s.saw("delete r", "delete w")
		s.shows(theWidget, "gone")
		s.Delete(late)
		s.saw()
	})
}

func TestPromise25ADependentThatMeetsADeletionIsRefusedOrAwaited(t *testing.T) {
	inScene(t, func(t *testing.T, s *scene) {
		// The target's deletion begins just as the dependent's finalizer is stored, and the operator has yet to hear of it.
		connection := s.connection()
		connection.Behind = func(w modelserver.Write) {
			if w.Key == theRole && !w.Status {
				s.Delete(theWidget)
			}
		}
		run(t, connection, s.rolesRequireWidgets)
		s.Create(theWidget, sized(0))
		s.saw("create w")
		s.Create(theRole, needs("w"))
		time.Sleep(5 * time.Second)
		s.saw("delete w")
		s.shows(theWidget, "gone")
		s.shows(theRole, "Waiting create: waits for Widget default/w, which does not exist")
	})
}

func TestPromise25ATargetThatStopsMatchingIsCleanedUpAfterItsDependents(t *testing.T) {
	inScene(t, func(t *testing.T, s *scene) {
		run(t, s.connection(), func(op handler.Registry) {
			targets := widgets(op, handler.Labels("!left"), handler.CleanUpUnmatched())
			roles := handler.For[widget](op, modelserver.APIVersion, "Role", handler.Requires(targets, byLabel))
			for _, kind := range []*handler.Kind[widget]{targets, roles} {
				kind.OnCreate("create", s.note("create"))
				kind.OnDelete("delete", s.note("delete"))
			}
		})
		s.Create(theWidget, sized(0))
		s.Create(theRole, needs("w"))
		s.saw("create w", "create r")
		s.Patch(theWidget, jsondoc.Doc{"metadata": jsondoc.Doc{"labels": jsondoc.Doc{"left": "yes"}}})
		s.shows(theWidget, "Waiting delete: waits for the deletion of Role default/r, which requires this object")
		s.Create(modelserver.Key{Kind: "Role", Name: "late"}, needs("w"))
		s.saw()
		s.Delete(theRole)
		s.saw("delete r", "delete w")
		s.shows(theWidget, "")
	})
}

func TestACycleOfRequirementsIsReportedAndBlocksNoDeletion(t *testing.T) {
	inScene(t, func(t *testing.T, s *scene) {
		run(t, s.connection(), func(op handler.Registry) {
			kind := widgets(op, handler.Requires(widgets(op), byLabel))
			kind.OnCreate("create", s.note("create"))
			kind.OnDelete("delete", s.note("delete"))
		})
		a, b := widgetKey("a"), widgetKey("b")
		s.Create(a, needs("b"))
		s.Create(b, needs("a"))
		s.shows(a, "Waiting create: waits for Widget default/b, which is in a cycle of requirements: Widget default/a -> Widget default/b -> Widget default/a")
		s.Patch(b, needs(""))
		s.saw("create b", "create a")
		s.Patch(b, needs("a"))
		synctest.Wait()
		s.Delete(b)
		s.saw("delete b")
		s.Delete(a)
		s.saw("delete a")
	})
}

func TestTriggerCallsSyncHandlersAndEndsWaits(t *testing.T) {
	inScene(t, func(t *testing.T, s *scene) {
		var kind *handler.Kind[widget]
		release := make(chan struct{})
		run(t, s.connection(), func(op handler.Registry) {
			kind = widgets(op)
			kind.OnSync("sync", func(ctx context.Context, r *request) (any, error) {
				<-release
				return s.note("sync")(ctx, r)
			})
			kind.OnResume("resume", s.note("resume"))
			kind.OnTimer("wait", timer.Every(time.Hour), func(ctx context.Context, r *request) (any, error) {
				_, _ = s.note("wait")(ctx, r)
				return nil, handler.Wait(time.Hour, "for news")
			})
		})
		synctest.Wait()
		s.Create(theWidget, sized(0))
		release <- struct{}{}
		s.saw("sync w", "wait w")
		s.takeWrites()
		for range 100 {
			if err := kind.Trigger(t.Context(), modelserver.Namespace, "w"); err != nil {
				t.Fatal(err)
			}
			synctest.Wait()
		}
		close(release)
		s.saw("sync w", "wait w", "sync w")
		if writes := s.takeWrites(); len(writes) > 0 {
			t.Errorf("the triggers caused the writes %v", writes)
		}
		s.Patch(theWidget, jsondoc.Doc{"metadata": jsondoc.Doc{"annotations": jsondoc.Doc{operatorName + "/gopf-trigger": "from another replica"}}})
		s.saw("sync w", "wait w")
		if err := kind.Trigger(t.Context(), "", "w"); err == nil {
			t.Error("a trigger without a namespace is accepted")
		}
	})
}

func TestAStandbyPassesABurstOfTriggersOnInOneWrite(t *testing.T) {
	inScene(t, func(t *testing.T, s *scene) {
		var kind *handler.Kind[widget]
		run(t, s.connection(), func(op handler.Registry) { widgets(op).OnSync("sync", s.note("sync")) })
		run(t, s.connection(), func(op handler.Registry) {
			kind = widgets(op)
			kind.OnSync("sync", s.note("standby"))
		}, func(options *engine.Options) { options.Leads = func() bool { return false } })
		s.Create(theWidget, sized(0))
		s.saw("sync w")
		s.takeWrites()
		for _, name := range append(slices.Repeat([]string{"w"}, 100), "absent") {
			if err := kind.Trigger(t.Context(), modelserver.Namespace, name); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(time.Minute)
		if s.saw("sync w"); s.takeWrites()["w"] != 1 {
			t.Error("the burst was not merged")
		}
	})
}

func TestPromise09AStandbysTriggerLeavesAnObjectThatNeverMatched(t *testing.T) {
	inScene(t, func(t *testing.T, s *scene) {
		var kind *handler.Kind[widget]
		register := func(op handler.Registry) {
			kind = widgets(op)
			kind.OnSync("sync", s.note("sync"), handler.Labels("ours"))
		}
		run(t, s.connection(), register)
		run(t, s.connection(), register, func(options *engine.Options) { options.Leads = func() bool { return false } })
		s.Create(widgetKey("ours"), jsondoc.Doc{"metadata": jsondoc.Doc{"labels": jsondoc.Doc{"ours": "yes"}}})
		s.Create(widgetKey("theirs"), sized(0))
		s.saw("sync ours")
		s.takeWrites()
		if err := errors.Join(kind.Trigger(t.Context(), modelserver.Namespace, "ours"), kind.Trigger(t.Context(), modelserver.Namespace, "theirs")); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Minute)
		s.saw("sync ours")
		if writes := s.takeWrites(); writes["theirs"] != 0 {
			t.Errorf("the writes are %v", writes)
		}
	})
}

func TestABackfillIsPacedSurvivesRestartsAndHoldsNothingUp(t *testing.T) {
	inScene(t, func(t *testing.T, s *scene) {
		older := func(op handler.Registry) {
			widgets(op).OnCreate("create", s.note("create"))
			widgets(op).OnUpdate("update", s.note("update"))
		}
		newer := func(op handler.Registry) {
			widgets(op).OnCreate("skipped", s.note("skipped"))
			widgets(op).OnCreate("fill", s.note("fill"), handler.Backfill(), handler.Rate(1, time.Minute))
			widgets(op).OnField("field", "spec.size", func(ctx context.Context, r *request) (any, error) {
				return s.note(fmt.Sprint("field ", r.Old == nil, " ", r.Diff))(ctx, r)
			}, handler.Backfill())
			older(op)
		}
		p := run(t, s.connection(), older)
		s.Create(widgetKey("a"), sized(1))
		s.saw("create a")
		p.End()
		p = run(t, s.connection(), newer)
		s.saw("fill a", "field true [{spec.size <nil> 1}] a")
		p.End()

		p = run(t, s.connection(), older)
		s.Create(widgetKey("b"), jsondoc.Doc{})
		s.Create(widgetKey("c"), jsondoc.Doc{})
		s.Delete(widgetKey("a"))
		p.End()
		p = run(t, s.connection(), older)
		synctest.Wait()
		p.End()
		s.calls = nil
		s.takeWrites()
		p = run(t, s.connection(), newer)
		waiting := map[bool]string{true: "b", false: "c"}[s.takeWrites()["b"] == 0]
		s.calls = nil
		s.shows(widgetKey(waiting), "Succeeded")
		s.Patch(widgetKey(waiting), jsondoc.Doc{"spec": jsondoc.Doc{"color": "red"}})
		s.saw("update " + waiting)
		p.Kill()
		p = run(t, s.connection(), newer)
		time.Sleep(time.Hour)
		s.saw("fill " + waiting)

		s.Create(widgetKey("d"), sized(1))
		s.saw("skipped d", "fill d", "create d", "field true [{spec.size <nil> 1}] d")
		p.End()
		run(t, s.connection(), newer)
		s.saw()
	})
}
