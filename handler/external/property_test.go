package external_test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/handler/external"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/testenv/modelrun"
	"github.com/gopf-dev/gopf/internal/testenv/modelserver"
)

// TestMain fixes the seed, unless -rapid.seed gives another.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "16", "rapid.checks": "100", "rapid.steps": "40", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

var objectNames, thingNames = []string{"a", "b", "c"}, []string{"x", "y", "z"}

// trial is a stage on which anything can happen, with the test's own account of it.
type trial struct {
	*stage
	t *rapid.T
	// The outside's lock guards these.
	// faults befall the operator's next writes. The last two are crashes before and after one.
	faults []int
	// mayAdopt has the objects that have ever been allowed to, and mayRetain likewise.
	mayAdopt, mayRetain, deleted map[string]bool
	broken                       []string
}

func (tr *trial) check(action string, by *database, it *thing) {
	own := tr.where(func(it *thing) bool { return it.holder == by.Name })
	switch {
	case action == "Create" && own != nil:
		tr.broken = append(tr.broken, fmt.Sprintf("%s makes a second thing beside %s", by.Name, own.id))
	case action == "Delete" && by.Spec.Retain:
		tr.broken = append(tr.broken, fmt.Sprintf("%s deletes %s, which it retains", by.Name, it.id))
	case action == "Create" || it.holder == by.Name:
	case (it.holder == "" || tr.mayRetain[it.holder] && tr.deleted[it.holder]) && it.tag == "" && tr.mayAdopt[by.Name] && own == nil:
		it.holder = by.Name
	default:
		tr.broken = append(tr.broken, fmt.Sprintf("%s calls %s on %s, which is %q's", by.Name, action, it.id, it.holder))
	}
}

func (tr *trial) judgeWrite(p *modelrun.Process) modelserver.Fault {
	fault := 0
	tr.with(func() {
		if len(tr.faults) > 0 {
			fault, tr.faults = tr.faults[0], tr.faults[1:]
		}
	})
	if fault >= 3 {
		p.Kill()
	}
	return []modelserver.Fault{modelserver.NoFault, modelserver.Unavailable, modelserver.LostReply, modelserver.Unavailable, modelserver.LostReply}[fault]
}

func newTrial(t *rapid.T) *trial {
	o := &outside{traits: traits{tags: rapid.Bool().Draw(t, "tags"), serverIDs: rapid.Bool().Draw(t, "ids by the server"), named: true}}
	if o.serverIDs {
		o.onlyByID = rapid.Bool().Draw(t, "only by id")
		o.named = !o.tags && !o.onlyByID || rapid.Bool().Draw(t, "named")
	}
	o.renames = o.named && rapid.Bool().Draw(t, "renames")
	o.lag = rapid.SampledFrom([]time.Duration{0, 0, 3 * time.Second, 25 * time.Second}).Draw(t, "lag")
	tr := &trial{t: t, stage: &stage{t: t, outside: o, server: modelserver.New("Database")}, mayAdopt: map[string]bool{}, mayRetain: map[string]bool{}, deleted: map[string]bool{}}
	o.check, tr.judge = tr.check, tr.judgeWrite
	remakes := rapid.Bool().Draw(t, "create if missing")
	tr.register = func(kind *handler.Kind[database], resource external.Resource[database, state]) {
		resource.CreateIfMissing = remakes
		external.Manage(kind, "db", resource)
	}
	for _, name := range thingNames {
		if rapid.IntRange(0, 3).Draw(t, "a stranger's "+name) == 0 {
			o.record("a stranger has ", o.add(thing{name: name, size: 9}).id, " ", name)
		}
	}
	return tr
}

// verify is for whenever the operator is waiting.
func (tr *trial) verify() {
	tr.settle()
	gone := slices.DeleteFunc(slices.Clone(objectNames), func(name string) bool { return tr.server.Get(key(name)) != nil })
	tr.with(func() {
		for _, name := range gone {
			for it := range slices.Values(tr.things) {
				switch {
				case it.holder != name:
				case !tr.mayRetain[name]:
					tr.broken = append(tr.broken, fmt.Sprintf("%s is gone, and has leaked %s", name, it.id))
				default: // its tag would make it the next such object's, whose name for it may differ
					it.holder, it.tag, it.visible = "", "", time.Time{}
				}
			}
			tr.mayAdopt[name], tr.mayRetain[name], tr.deleted[name] = false, false, false
		}
		if len(tr.broken) > 0 {
			tr.t.Fatalf("%s\n%+v\n%s", tr.broken[0], tr.traits, &tr.story)
		}
	})
}

// resolve does what a person does for an object in CreateUnknown: looks outside, and says what is there.
func (tr *trial) resolve(name string) {
	if tr.reason(name) != "CreateUnknown" {
		return
	}
	var own *thing
	tr.with(func() { own = tr.where(func(it *thing) bool { return it.holder == name }) })
	if own != nil {
		tr.annotate(name, hintKey, own.id)
	} else {
		tr.retry(name)
	}
}

func (tr *trial) delete(name string) {
	tr.with(func() { tr.deleted[name] = true })
	tr.remove(name)
}

func (tr *trial) calm() {
	tr.with(func() { tr.faults, tr.mishaps = nil, nil })
	tr.pass(2 * period)
}

func (tr *trial) actions() map[string]func(*rapid.T) {
	// on draws an object that exists, or that does not.
	on := func(exists bool, action func(t *rapid.T, name string)) func(*rapid.T) {
		return func(t *rapid.T) {
			if name := rapid.SampledFrom(objectNames).Draw(t, "object"); (tr.server.Get(key(name)) != nil) == exists {
				action(t, name)
			}
		}
	}
	create := on(false, func(t *rapid.T, name string) {
		adopt, retain := rapid.IntRange(0, 3).Draw(t, "adopt") == 0, rapid.IntRange(0, 4).Draw(t, "retain") == 0
		tr.with(func() { tr.mayAdopt[name], tr.mayRetain[name] = adopt, retain })
		tr.create(name, jsondoc.Doc{"name": rapid.SampledFrom(thingNames).Draw(t, "name"), "adopt": adopt, "retain": retain})
	})
	return map[string]func(*rapid.T){
		"": func(*rapid.T) { tr.verify() }, "create": create, "create another": create,
		"resize": on(true, func(t *rapid.T, name string) {
			tr.edit(name, jsondoc.Doc{"size": rapid.Int64Range(0, 2).Draw(t, "size")})
		}),
		"rename": on(true, func(t *rapid.T, name string) {
			tr.edit(name, jsondoc.Doc{"name": rapid.SampledFrom(thingNames).Draw(t, "name")})
		}),
		"delete": on(true, func(_ *rapid.T, name string) { tr.delete(name) }),
		"copy": on(false, func(t *rapid.T, name string) {
			from := rapid.SampledFrom(objectNames).Draw(t, "from")
			if original := tr.server.Get(key(from)); original != nil && (!tr.onlyByID || original.GetAnnotations()[hintKey] != "") {
				tr.with(func() { tr.mayAdopt[name], tr.mayRetain[name] = tr.mayAdopt[from], tr.mayRetain[from] })
				tr.copyTo(name, original.Object)
			}
		}),
		// A backup is of use if it has the id, and the thing has a tag.
		"restore": on(true, func(_ *rapid.T, name string) {
			if tr.calm(); tr.tags && tr.reason(name) == "Succeeded" {
				tr.restore(name)
			}
		}),
		// An object that may adopt, or that asks for an id, believes what it is told.
		"forge a hint": on(true, func(t *rapid.T, name string) {
			id := rapid.SampledFrom([]string{"x", "y", "id-1", "id-2"}).Draw(t, "id")
			owner, _, bound := strings.Cut(tr.server.Get(key(name)).GetAnnotations()[hintKey], ":")
			if tr.onlyByID || tr.mayAdopt[name] {
				return
			}
			if bound {
				id = owner + ":" + id
			}
			tr.annotate(name, hintKey, id)
		}),
		"drop by hand": on(true, func(_ *rapid.T, name string) {
			// Without tags or ids of its own, a thing cannot be told from another of its name until it has been missed.
			tr.calm()
			tr.note("drop the thing of ", name)
			tr.with(func() { tr.things = slices.DeleteFunc(tr.things, func(it *thing) bool { return it.holder == name }) })
			tr.pass(period)
		}),
		"a stranger makes a thing": func(t *rapid.T) {
			name := rapid.SampledFrom(thingNames).Draw(t, "name")
			tr.calm() // during an attempt of ours, it could be mistaken
			tr.with(func() {
				if !tr.isTaken(name) {
					tr.record("a stranger makes ", tr.add(thing{name: name, size: 9}).id, " ", name)
				}
			})
		},
		"retry":   on(true, func(_ *rapid.T, name string) { tr.retryMissing(name) }),
		"resolve": on(true, func(_ *rapid.T, name string) { tr.resolve(name) }),
		"calls go wrong": func(t *rapid.T) {
			mishaps := rapid.SliceOfN(rapid.SampledFrom([]mishap{noMishap, noMishap, noMishap, failure, lostReply, crashBefore, crashAfter}), 1, 8).Draw(t, "mishaps")
			tr.with(func() { tr.mishaps = mishaps })
		},
		"writes go wrong": func(t *rapid.T) {
			faults := rapid.SliceOfN(rapid.SampledFrom([]int{0, 0, 0, 1, 2, 3, 4}), 1, 8).Draw(t, "faults")
			tr.with(func() { tr.faults = faults })
		},
		"crash": func(*rapid.T) { tr.restart() },
		"time passes": func(t *rapid.T) {
			tr.pass(rapid.SampledFrom([]time.Duration{time.Second, 10 * time.Second, 40 * time.Second, period}).Draw(t, "time"))
		},
	}
}

func (tr *trial) retryMissing(name string) {
	if !tr.onlyByID && tr.reason(name) == "Missing" {
		tr.retry(name)
	}
}

// finish checks where things come to rest, and then deletes every object.
func (tr *trial) finish() {
	for range 2 {
		tr.calm()
		for _, name := range objectNames {
			tr.resolve(name)
		}
	}
	tr.calm()
	for _, name := range objectNames {
		o, reason := tr.server.Get(key(name)), tr.reason(name)
		tr.with(func() {
			own := tr.where(func(it *thing) bool { return it.holder == name })
			hasIt := reason == "Succeeded" || reason == "Drifted"
			switch {
			case o == nil:
			case o.GetDeletionTimestamp() != nil, !hasIt && reason != "AlreadyExists" && reason != "Missing":
				tr.t.Fatalf("%s does not come to rest: %s\n%+v\n%s", name, jsondoc.Text(o), tr.traits, &tr.story)
			case hasIt != (own != nil):
				tr.t.Fatalf("%s has the thing %v, and says %s\n%+v\n%s", name, own, jsondoc.Text(o), tr.traits, &tr.story)
			case hasIt && int64(own.size) != cmp.Or(jsondoc.Child(o.Object, "spec")["size"], any(int64(0))):
				tr.t.Fatalf("%s has the size %d, and is %s", own.id, own.size, jsondoc.Text(o))
			}
		})
	}
	for _, name := range objectNames {
		tr.delete(name)
	}
	tr.calm()
	tr.verify()
	for _, name := range objectNames {
		if o := tr.server.Get(key(name)); o != nil {
			tr.t.Fatalf("%s is stuck: %s\n%+v\n%s", name, jsondoc.Text(o), tr.traits, &tr.story)
		}
	}
}

// Nothing is made twice, nothing is leaked, and nothing that is not ours is changed or deleted.
func TestPromises21To23HoldWhateverHappens(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			tr := newTrial(t)
			tr.start()
			defer func() { tr.process.End() }()
			t.Repeat(tr.actions())
			tr.finish()
		})
	})
}
