package preview

import (
	"cmp"
	"maps"
	"slices"
	"sync"
)

// Topic is a section of a plan.
type Topic struct {
	name, heading string
	// counts is set if its findings make the plan more than nothing.
	counts bool
}

// MarshalText gives the name that programs know the topic by.
func (t *Topic) MarshalText() ([]byte, error) { return []byte(t.name), nil }

var (
	crds        = &Topic{"crd", "CRDs", true}
	pruned      = &Topic{"pruned", "Stored values that the CRD would prune", true}
	invalid     = &Topic{"invalid", "Objects that the CRD would make invalid", true}
	defaulted   = &Topic{"defaulted", "Defaults that would appear", true}
	problems    = &Topic{"problem", "Objects on which no handler would be called", true}
	dropped     = &Topic{"dropped", "Stored handlers that this build no longer has", true}
	matching    = &Topic{"matching", "Objects that would start or stop matching", true}
	calls       = &Topic{"call", "Handlers that would be called", true}
	outcomes    = &Topic{"outcome", "Outcomes that would change", true}
	writes      = &Topic{"write", "Children and other objects", true}
	resources   = &Topic{"resource", "Outside resources", true}
	marks       = &Topic{"mark", "Finalizers and ledgers", true}
	permissions = &Topic{"permission", "Permissions that the ServiceAccount lacks", true}
	kept        = &Topic{"kept", "Fields that --install-crds keeps for their values", false}
	skipped     = &Topic{"skipped", "Handlers that are skipped on existing objects", false}
	unfinished  = &Topic{"unfinished", "Work that is unfinished already", false}
	restart     = &Topic{"restart", "Calls that every restart makes", false}
	unchecked   = &Topic{"unchecked", "Not checked", false}

	topics = []*Topic{
		crds, pruned, invalid, defaulted, problems, dropped, matching, calls, outcomes, writes, resources, marks, permissions,
		kept, skipped, unfinished, restart, unchecked,
	}
)

// Plan is what a build would do to a cluster. Its JSON is the output of -o json.
type Plan struct {
	// Changes is set if any finding counts.
	Changes bool `json:"changes"`
	// Objects is how many were looked at.
	Objects  int       `json:"objects"`
	Findings []Finding `json:"findings"`
}

// Statement is something that a plan says, of any number of objects.
type Statement struct {
	Topic   *Topic `json:"topic"`
	Kind    string `json:"kind,omitempty"`
	Handler string `json:"handler,omitempty"`
	Detail  string `json:"detail"`
	// RestartsPods is set for a write that does.
	RestartsPods bool `json:"restartsPods,omitempty"`
}

// Finding is a Statement with the objects that it holds for.
type Finding struct {
	Statement
	Counts  bool    `json:"counts"`
	Entries []Entry `json:"objects,omitempty"`
}

// Entry is one object in a Finding.
type Entry struct {
	// Name has the namespace first, if there is one.
	Name string `json:"name"`
	// Parent is the object whose handler would write this one.
	Parent string       `json:"parent,omitempty"`
	Note   string       `json:"note,omitempty"`
	Diff   []Difference `json:"diff,omitempty"`
}

// findings collects them. It is safe for concurrent use, and a nil one drops everything.
type findings struct {
	mu  sync.Mutex
	all map[Statement][]Entry
}

func (f *findings) add(s Statement, entries ...Entry) {
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.all[s] = append(f.all[s], entries...)
}

func (f *findings) plan(objects int) *Plan {
	p := &Plan{Objects: objects, Findings: []Finding{}}
	for _, s := range slices.SortedFunc(maps.Keys(f.all), compareStatements) {
		entries := f.all[s]
		slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Parent, b.Parent)) })
		entries = slices.CompactFunc(entries, func(a, b Entry) bool { return a.Name == b.Name && a.Parent == b.Parent })
		p.Findings, p.Changes = append(p.Findings, Finding{s, s.Topic.counts, entries}), p.Changes || s.Topic.counts
	}
	return p
}

func compareStatements(a, b Statement) int {
	rank := func(s Statement) int {
		if s.RestartsPods || s.Detail == owedDetail { // the most dangerous go first
			return 2 * slices.Index(topics, s.Topic)
		}
		return 2*slices.Index(topics, s.Topic) + 1
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Handler, b.Handler), cmp.Compare(a.Detail, b.Detail))
}
