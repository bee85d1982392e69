package external_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/handler/external"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/testenv/modelrun"
	"github.com/gopf-dev/gopf/internal/testenv/modelserver"
)

var (
	untagged = traits{named: true}
	tagged   = traits{named: true, tags: true}
	byID     = traits{serverIDs: true, onlyByID: true}
	named    = jsondoc.Doc{"name": "x"}
)

// play runs a scenario. adjust, if given, changes the resource before it is registered.
func play(t *testing.T, traits traits, scenario func(*stage), adjust ...func(*external.Resource[database, state])) {
	synctest.Test(t, func(t *testing.T) {
		s := &stage{t: t, outside: &outside{traits: traits}, server: modelserver.New("Database")}
		s.register = func(kind *handler.Kind[database], resource external.Resource[database, state]) {
			for _, change := range adjust {
				change(&resource)
			}
			external.Manage(kind, "db", resource)
		}
		s.start()
		defer func() { s.process.End() }()
		scenario(s)
	})
}

// is checks an object's reason, and the changes that were made outside since the last check.
func (s *stage) is(name, reason string, changes ...string) {
	s.t.Helper()
	var made []string
	s.with(func() {
		made, s.calls = slices.DeleteFunc(s.calls, func(call string) bool { return strings.HasPrefix(call, "Observe") }), nil
	})
	if s.reason(name) != reason || !slices.Equal(made, changes) {
		s.t.Fatalf("%s is %q after %q, want %s after %q\n%s", name, s.ready(name), made, reason, changes, &s.story)
	}
}

func (s *stage) says(name, prefix string) {
	s.t.Helper()
	if !strings.HasPrefix(s.ready(name), prefix) {
		s.t.Fatalf("%s is %q, want %q", name, s.ready(name), prefix)
	}
}

func (s *stage) befall(mishaps ...mishap) { s.with(func() { s.mishaps = mishaps }) }

func (s *stage) byHand(change func(it *thing)) { s.with(func() { change(s.things[0]) }) }

func TestAThingIsMadeRepairedAndDeleted(t *testing.T) {
	play(t, tagged, func(s *stage) {
		s.check = func(action string, _ *database, _ *thing) {
			if text := jsondoc.Text(s.server.Get(key("a"))); action == "Create" && (!strings.Contains(text, "/finalizer") || !strings.Contains(text, `\"is\":\"creating\",\"name\":\"x\"`)) {
				t.Errorf("Create is called on %s", text)
			}
		}
		s.create("a", jsondoc.Doc{"name": "x", "size": int64(1)})
		s.is("a", "Succeeded", "Create a")
		// The tag is a stored format.
		const owner = "82d612edab027d68962740ce5e822d9c"
		o := s.server.Get(key("a"))
		if got := []any{s.things[0].tag, o.GetAnnotations()[hintKey], jsondoc.Text(jsondoc.Child(o.Object, "status")["db"])}; !cmp.Equal(got, []any{owner, owner + ":x", `{"size":1}`}) {
			t.Errorf("the tag, the hint and the state are %q", got)
		}
		s.byHand(func(it *thing) { it.size = 7 })
		s.pass(period)
		s.is("a", "Succeeded", "Update a x")
		s.remove("a")
		s.is("a", "gone", "Delete a x")
		if len(slices.Compact(slices.Sorted(slices.Values(s.keys)))) != 3 {
			t.Errorf("the idempotency keys are %q", s.keys)
		}
	})
}

func TestPromise24ASettledThingCostsOneLookInEachPeriod(t *testing.T) {
	play(t, tagged, func(s *stage) {
		const objects = 60
		for i := range objects {
			s.create(fmt.Sprint(i), jsondoc.Doc{"name": fmt.Sprint(i)})
		}
		writes, looks := s.writes.Load(), []int(nil)
		for range 10 {
			s.with(func() { s.calls = nil })
			s.pass(period / 5)
			s.with(func() { looks = append(looks, len(s.calls)) })
		}
		if sum := looks[0] + looks[1] + looks[2] + looks[3] + looks[4]; sum != objects || slices.Max(looks) > objects/2 || !slices.Equal(looks[:5], looks[5:]) {
			t.Errorf("the looks in each fifth of two periods are %v", looks)
		}
		if s.restart(); s.writes.Load() != writes {
			t.Errorf("there were %d writes", s.writes.Load()-writes)
		}
	})
}

func TestAbsenceIsNotBelievedSoonAfterAnAttempt(t *testing.T) {
	slow := traits{named: true, lag: 25 * time.Second}
	for name, then := range map[string]func(*stage){
		"across a restart": func(s *stage) { s.restart(); s.pass(time.Minute); s.is("a", "Succeeded") },
		"during deletion": func(s *stage) {
			s.remove("a")
			s.is("a", "Waiting")
			s.pass(time.Minute)
			s.is("a", "gone", "Delete a x")
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, slow, func(s *stage) {
				s.befall(noMishap, lostReply)
				s.create("a", named)
				s.is("a", "Retrying", "Create a")
				s.pass(20 * time.Second)
				s.is("a", "Waiting")
				then(s)
			})
		})
	}
}

func TestErrExistsDisownsOnlyIfNoAttemptIsUnresolved(t *testing.T) {
	play(t, traits{named: true, lag: 45 * time.Second}, func(s *stage) {
		s.befall(noMishap, lostReply)
		s.create("a", named)
		s.pass(2 * time.Minute)
		s.is("a", "Succeeded", "Create a", "Create a")

		s.with(func() { s.add(thing{name: "y", visible: time.Now().Add(time.Second)}) })
		s.create("b", jsondoc.Doc{"name": "y"})
		s.pass(2 * period)
		s.is("b", "AlreadyExists", "Create b")
		s.remove("b")
		s.is("b", "gone")
	})
}

func TestCreateUnknownWaitsForAPerson(t *testing.T) {
	for name, end := range map[string]func(*stage){
		"who gives the id": func(s *stage) { s.annotate("a", hintKey, "id-1"); s.is("a", "gone", "Delete a id-1") },
		"who retries":      func(s *stage) { s.retry("a"); s.is("a", "gone") },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, byID, func(s *stage) {
				s.befall(crashAfter)
				s.create("a", jsondoc.Doc{})
				s.is("a", "CreateUnknown", "Create a")
				s.edit("a", jsondoc.Doc{"size": int64(1)})
				s.annotate("a", retryKey, "all/1")
				s.annotate("a", modelrun.Name+"/gopf-trigger", "1")
				s.remove("a")
				s.pass(2 * period)
				s.is("a", "CreateUnknown")
				end(s)
			})
		})
	}
}

func TestAnIDCountsAlthoughARetryComesWithIt(t *testing.T) {
	for _, deleted := range []bool{false, true} {
		play(t, byID, func(s *stage) {
			s.befall(lostReply)
			s.create("a", jsondoc.Doc{})
			if s.is("a", "CreateUnknown", "Create a"); deleted {
				s.remove("a")
			}
			s.befall(failure)
			s.annotate("a", hintKey, "id-1")
			s.is("a", "Retrying")
			if s.retry("a"); deleted {
				s.is("a", "gone", "Delete a id-1")
			} else {
				s.is("a", "Succeeded")
			}
		})
	}
}

func TestAnOutageLeavesOnlyTheCallThatMetItInCreateUnknown(t *testing.T) {
	play(t, byID, func(s *stage) {
		s.register = func(kind *handler.Kind[database], resource external.Resource[database, state]) {
			external.Manage(kind, "db", resource, handler.DependsOn(handler.NewDependency(s.operator, "cloud", func(context.Context) (err error) {
				s.with(func() { err = map[bool]error{true: errOutside}[len(s.mishaps) > 0] })
				return err
			})))
		}
		s.restart()
		s.befall(failure, failure)
		s.create("a", jsondoc.Doc{})
		s.pass(time.Second)
		s.is("a", "CreateUnknown", "Create a")
		s.create("b", jsondoc.Doc{})
		s.is("b", "Waiting")
		s.befall()
		s.pass(2 * time.Second)
		s.is("b", "Succeeded", "Create b")
		s.is("a", "CreateUnknown")
	})
}

func TestReadyKeepsTheCauseOfAFailedCreate(t *testing.T) {
	play(t, tagged, func(s *stage) {
		s.befall(noMishap, failure)
		s.create("a", named)
		s.pass(10 * time.Second)
		s.restart()
		s.says("a", "Waiting db: create: the outside system failed; it has not been seen since the attempt to make it, and may yet appear")
	})
}

func TestNothingIsAdoptedWhileOurOwnThingMayYetAppear(t *testing.T) {
	play(t, traits{named: true, lag: 25 * time.Second}, func(s *stage) {
		s.with(func() { s.add(thing{name: "y"}) })
		s.befall(noMishap, lostReply)
		s.create("a", named)
		s.edit("a", jsondoc.Doc{"id": "y", "adopt": true})
		s.pass(time.Minute)
		s.remove("a")
		s.is("a", "gone", "Create a", "Delete a x")
	})
}

func TestTheAdviceForATakenThingWorks(t *testing.T) {
	const taken = `AlreadyExists db: "x" exists, and `
	play(t, untagged, func(s *stage) {
		s.create("a", named)
		s.with(func() { s.drop("x") })
		s.pass(period)
		s.with(func() { s.add(thing{name: "x"}) })
		s.edit("a", jsondoc.Doc{"name": "y"})
		s.says("a", taken+"this object did not make it: choose another name and run retry Database/a")
		s.retry("a")
		s.is("a", "Succeeded", "Create a", "Create a")
	})
	play(t, untagged, func(s *stage) {
		s.create("a", named)
		s.restore("a")
		s.edit("a", jsondoc.Doc{"name": "y"})
		s.says("a", taken+"this object did not make it: remove the annotation "+hintKey)
		s.annotate("a", hintKey, nil)
		s.is("a", "Succeeded", "Create a", "Create a")
	})
	play(t, tagged, func(s *stage) {
		s.create("a", named)
		s.byHand(func(it *thing) { it.tag = "another" })
		s.pass(period)
		s.says("a", taken+"it has another owner's tag: delete this object")
		s.remove("a")
		s.is("a", "gone", "Create a")
	})
}

func TestAStrangersThingUnderTheNewNameOutlivesTheObject(t *testing.T) {
	play(t, untagged, func(s *stage) {
		s.create("a", named)
		s.edit("a", jsondoc.Doc{"name": "y"})
		s.is("a", "Drifted", "Create a", "Update a x")
		s.with(func() { s.add(thing{name: "y"}) })
		s.remove("a")
		s.pass(period)
		s.is("a", "gone", "Delete a x")
	})
}

func TestAHangingObserveHoldsNothingBackThatWasNeverMade(t *testing.T) {
	play(t, tagged, func(s *stage) {
		s.options = []handler.Option{handler.Timeout(time.Second)}
		s.restart()
		s.create("a", named)
		s.remove("a")
		s.pass(2 * time.Second)
		s.is("a", "gone")
	}, func(r *external.Resource[database, state]) {
		r.Observe = func(ctx context.Context, _ *request, _ string) (*found, error) { <-ctx.Done(); return nil, ctx.Err() }
	})
}

// A target that does not find itself there may be cleaned up first.
func TestANewTargetIsInTheLedgerBeforeAnUpdateUsesIt(t *testing.T) {
	play(t, tagged, func(s *stage) {
		s.register = func(kind *handler.Kind[database], resource external.Resource[database, state]) {
			external.Manage(kind, "db", resource, handler.Requires(kind, func(db *database) string { return strings.Repeat("t", db.Spec.Size) }))
		}
		s.restart()
		s.create("t", jsondoc.Doc{"name": "y"})
		s.create("a", named)
		s.check = func(string, *database, *thing) {
			if text := jsondoc.Text(s.server.Get(key("a"))); !strings.Contains(text, "admitted") {
				t.Errorf("Update is called on %s", text)
			}
		}
		s.edit("a", jsondoc.Doc{"size": int64(1)})
		s.is("a", "Succeeded", "Create t", "Create a", "Update a x")
	})
}

func TestAnIDThatIsGivenEarlyCountsAtOnceInCreateUnknown(t *testing.T) {
	play(t, byID, func(s *stage) {
		s.befall(lostReply)
		s.server.Create(key("a"), jsondoc.Doc{"metadata": jsondoc.Doc{"annotations": jsondoc.Doc{hintKey: "id-1"}}})
		s.pass(time.Second)
		s.is("a", "Succeeded", "Create a")
	})
}

func TestAnEarlierBuildsObjectNeedsAHintIfItsThingIsOnlyFoundByID(t *testing.T) {
	play(t, byID, func(s *stage) {
		managing := s.register
		s.register = func(kind *handler.Kind[database], _ external.Resource[database, state]) {
			kind.OnCreate("create", func(context.Context, *request) (any, error) { return nil, nil })
		}
		s.restart()
		s.with(func() { s.add(thing{}) })
		s.create("hinted", jsondoc.Doc{"id": "id-1", "adopt": true})
		s.create("bare", jsondoc.Doc{})
		s.register = managing
		s.restart()
		s.is("hinted", "Succeeded", "Update hinted id-1")
		s.is("bare", "CreateUnknown")
		s.retry("bare")
		s.is("bare", "Succeeded", "Create bare")
	})
}

func TestOwnership(t *testing.T) {
	play(t, tagged, func(s *stage) {
		s.create("a", jsondoc.Doc{"name": "x", "retain": true})
		s.restore("a")
		s.is("a", "Succeeded", "Create a")
		s.create("b", jsondoc.Doc{"name": "x", "adopt": true})
		s.is("b", "AlreadyExists")

		// While a's ledger has it, clearing the tag frees it for nobody.
		s.byHand(func(it *thing) { it.tag = "" })
		s.pass(period)
		s.is("a", "AlreadyExists")
		s.is("b", "AlreadyExists")
		s.remove("a")
		s.pass(period)
		s.is("b", "Succeeded", "Update b x")
		s.create("a", named)
		s.is("a", "AlreadyExists")
		s.remove("a")
		s.is("a", "gone")
	})
}

func TestAnotherThingUnderTheSameNameIsNotOurs(t *testing.T) {
	play(t, traits{named: true, serverIDs: true}, func(s *stage) {
		s.create("a", jsondoc.Doc{"name": "x", "adopt": true})
		s.byHand(func(it *thing) { it.id = "other" })
		s.pass(period)
		s.is("a", "AlreadyExists", "Create a")
		s.remove("a")
		s.is("a", "gone")
	}, func(r *external.Resource[database, state]) {
		observe := r.Observe
		r.Observe = func(ctx context.Context, r *request, _ string) (*found, error) { return observe(ctx, r, "") }
	})
}

func TestABusyThingIsLeftAlone(t *testing.T) {
	play(t, tagged, func(s *stage) {
		s.create("a", named)
		s.byHand(func(it *thing) { it.busy = "it is restoring" })
		s.edit("a", jsondoc.Doc{"size": int64(2)})
		s.pass(period)
		s.is("a", "Waiting", "Create a")
		s.byHand(func(it *thing) { it.busy = "" })
		s.pass(15 * time.Second)
		s.is("a", "Succeeded", "Update a x")
	})
}

func TestDriftThatUpdatesDoNotCureBacksOff(t *testing.T) {
	play(t, tagged, func(s *stage) {
		s.create("a", named)
		s.is("a", "Succeeded", "Create a")
		s.with(func() { s.ignoresUpdates = true })
		s.edit("a", jsondoc.Doc{"size": int64(2)})
		writes := s.writes.Load()
		s.pass(62 * time.Second)
		s.is("a", "Drifted", slices.Repeat([]string{"Update a x"}, 6)...)
		if s.writes.Load() != writes {
			t.Errorf("there were %d writes", s.writes.Load()-writes)
		}
	})
}

// slowUpdates leave the thing busy for half a second, and take effect only then.
func slowUpdates(s **stage) func(*external.Resource[database, state]) {
	return func(resource *external.Resource[database, state]) {
		update := resource.Update
		resource.Update = func(ctx context.Context, r *request, seen *found) error {
			err := update(ctx, r, seen)
			(*s).byHand(func(it *thing) {
				size := it.size
				it.size, it.busy = seen.State.Size, "it is changing"
				time.AfterFunc(time.Second/2, func() { (*s).byHand(func(it *thing) { it.size, it.busy = size, "" }) })
			})
			return err
		}
	}
}

func TestUpdatesThatTakeTime(t *testing.T) {
	var s *stage
	play(t, tagged, func(started *stage) {
		s = started
		s.create("a", named)
		for range 2 {
			s.byHand(func(it *thing) { it.size = 7 })
			s.pass(period + time.Minute)
		}
		if s.is("a", "Succeeded", "Create a", "Update a x", "Update a x"); s.keys[1] == s.keys[2] {
			t.Error("drift that has come again is updated under the same idempotency key")
		}
		s.with(func() { s.ignoresUpdates = true })
		s.edit("a", jsondoc.Doc{"size": int64(2)})
		s.pass(62 * time.Second)
		s.is("a", "Drifted", slices.Repeat([]string{"Update a x"}, 6)...)
	}, slowUpdates(&s))
}

func TestCreateMayLeaveTheIDToObserve(t *testing.T) {
	play(t, traits{named: true, serverIDs: true}, func(s *stage) {
		s.create("a", named)
		s.is("a", "Succeeded", "Create a")
		s.remove("a")
		s.is("a", "gone", "Delete a id-1")
	}, func(resource *external.Resource[database, state]) {
		create := resource.Create
		resource.Create = func(ctx context.Context, r *request) (string, error) {
			_, err := create(ctx, r)
			return "", err
		}
	})
}

func TestARetryDuringCreateDoesNotEndTheDoubtThatFollows(t *testing.T) {
	play(t, byID, func(s *stage) {
		s.befall(lostReply)
		s.create("a", jsondoc.Doc{})
		s.retry("a")
		s.pass(period)
		s.is("a", "CreateUnknown", "Create a")
	}, func(resource *external.Resource[database, state]) {
		create := resource.Create
		resource.Create = func(ctx context.Context, r *request) (string, error) {
			time.Sleep(10 * time.Second)
			return create(ctx, r)
		}
	})
}

func TestARenamedResourceKeepsItsThing(t *testing.T) {
	for _, traits := range []traits{tagged, untagged, byID} {
		play(t, traits, func(s *stage) {
			s.create("a", named)
			id := s.things[0].id
			s.register = func(kind *handler.Kind[database], resource external.Resource[database, state]) {
				external.Manage(kind, "database", resource, handler.Formerly("db"))
			}
			s.restart()
			s.is("a", "Succeeded", "Create a")
			s.remove("a")
			s.is("a", "gone", "Delete a "+id)
		})
	}
}

func TestAChangedNameIsDrift(t *testing.T) {
	for name, c := range map[string]struct {
		traits     traits
		reason, id string
	}{
		"that Update leaves": {untagged, "Drifted", "x"}, "that Update follows": {traits{named: true, renames: true}, "Succeeded", "y"},
		"of a thing with an id of its own": {traits{named: true, renames: true, serverIDs: true}, "Succeeded", "id-1"},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, c.traits, func(s *stage) {
				s.create("a", named)
				first := s.things[0].id
				s.edit("a", jsondoc.Doc{"name": "y"})
				s.is("a", c.reason, "Create a", "Update a "+first)
				s.remove("a")
				s.is("a", "gone", "Delete a "+c.id)
			}, func(r *external.Resource[database, state]) { r.CreateIfMissing = true })
		})
	}
}

func TestAVanishedThing(t *testing.T) {
	for _, remakes := range []bool{false, true} {
		play(t, tagged, func(s *stage) {
			s.create("a", named)
			s.with(func() { s.things, s.calls = nil, nil })
			s.befall(failure)
			s.edit("a", jsondoc.Doc{"size": int64(1)})
			s.is("a", "Retrying")
			if s.pass(2 * time.Second); !remakes {
				s.edit("a", jsondoc.Doc{"size": int64(2)})
				s.annotate("a", retryKey, "all/1")
				s.restart()
				s.is("a", "Missing")
				s.retry("a")
			}
			if s.is("a", "Succeeded", "Create a"); s.keys[0] == s.keys[1] {
				t.Error("it is made again under the same idempotency key")
			}
		}, func(r *external.Resource[database, state]) { r.CreateIfMissing = remakes })
	}
}

func TestWhatWasNeverMadeHoldsNoDeletionBack(t *testing.T) {
	play(t, tagged, func(s *stage) {
		s.create("made", named)
		s.create("retained", jsondoc.Doc{"name": "y", "retain": true})
		s.befall(slices.Repeat([]mishap{failure}, 100)...)
		s.create("unmade", jsondoc.Doc{"name": "z"})
		for _, name := range []string{"made", "retained", "unmade"} {
			s.remove(name)
		}
		s.is("made", "Retrying", "Create made", "Create retained")
		s.is("retained", "gone")
		s.is("unmade", "gone")
	})
}

func TestAResourceWithOnlyObserveJustReports(t *testing.T) {
	play(t, tagged, func(s *stage) {
		s.create("a", named)
		s.is("a", "Missing")
		s.with(func() { s.add(thing{name: "x", tag: "someone else's"}) })
		s.pass(period)
		s.is("a", "Succeeded")
		s.edit("a", jsondoc.Doc{"size": int64(1)})
		s.is("a", "Drifted")
		if finalizers := s.server.Get(key("a")).GetFinalizers(); len(finalizers) > 0 {
			t.Errorf("it has the finalizers %q", finalizers)
		}
	}, func(r *external.Resource[database, state]) {
		*r = external.Resource[database, state]{Observe: r.Observe}
	})
}

func TestResourcesAreMadeInOrderAndDeletedInReverse(t *testing.T) {
	play(t, traits{serverIDs: true, tags: true, lag: 5 * time.Second}, func(s *stage) {
		s.register = func(kind *handler.Kind[database], resource external.Resource[database, state]) {
			external.Manage(kind, "user", resource, handler.After("db"))
			external.Manage(kind, "db", resource)
		}
		s.restart()
		s.create("a", jsondoc.Doc{})
		s.is("a", "Waiting", "Create a")
		s.pass(time.Minute)
		s.is("a", "Succeeded", "Create a")
		s.befall(noMishap, failure)
		s.remove("a")
		s.is("a", "Retrying", "Delete a id-2")
		s.pass(2 * time.Second)
		s.is("a", "gone", "Delete a id-2", "Delete a id-1")
	})
}

func TestAnObjectThatStopsMatching(t *testing.T) {
	for name, c := range map[string]struct {
		options  []handler.Option
		left, on []string
	}{
		"keeps its thing until it is deleted": {on: []string{"Delete a x"}},
		"is released":                         {options: []handler.Option{handler.ReleaseUnmatched()}},
		"is cleaned up":                       {options: []handler.Option{handler.CleanUpUnmatched()}, left: []string{"Delete a x"}},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, tagged, func(s *stage) {
				s.options = append(c.options, handler.Labels("!left"))
				s.restart()
				s.create("a", named)
				s.is("a", "Succeeded", "Create a")
				s.server.Patch(key("a"), jsondoc.Doc{"metadata": jsondoc.Doc{"labels": jsondoc.Doc{"left": "yes"}}, "spec": jsondoc.Doc{"size": int64(3)}})
				s.pass(period)
				s.is("a", map[bool]string{true: "Succeeded"}[c.options == nil], c.left...)
				s.remove("a")
				s.is("a", "gone", c.on...)
			})
		})
	}
}

func TestMistakesNameTheCallOfManage(t *testing.T) {
	op := &registry.Handle{}
	kind, resource := handler.For[database](op, modelserver.APIVersion, "Database"), (&outside{}).resource(process{})
	external.Manage(kind, "blind", external.Resource[database, state]{Every: 30, CreateIfMissing: true})
	external.Manage(kind, "a/b", resource, handler.Finalizes(), handler.Field("spec.size"))
	err := fmt.Sprint(registry.Of(op).Validate())
	for _, want := range []string{"Observe is nil", "Every is below", "CreateIfMissing has no effect", "Finalizes and WhileDeleting", "cannot be part of the annotation", "Field: it has no meaning"} {
		if !strings.Contains(err, want) {
			t.Errorf("%q is missing from:\n%s", want, err)
		}
	}
	if strings.Contains(err, "external.go") {
		t.Errorf("a mistake names our own source:\n%s", err)
	}
}
