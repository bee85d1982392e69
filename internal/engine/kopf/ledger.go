package kopf

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/internal/stored/snapshot"
)

// record is a Kopf handler's progress within an unfinished change.
type record struct {
	Purpose string   `json:"purpose"`
	Retries int      `json:"retries"`
	Success *bool    `json:"success"`
	Subrefs []string `json:"subrefs"`
}

func (r record) succeeded() bool { return r.Success != nil && *r.Success }

// serves reports whether the record is of a change of this cause. One id may serve
// several, and old versions of Kopf did not say.
func (r record) serves(cause registry.Cause) bool {
	return r.Purpose == "" || r.Purpose == cause.String()
}

func parseRecord(text string) (r record, ok bool) {
	ok = json.Unmarshal([]byte(text), &r) == nil && r.Success != nil
	return r, ok
}

func (s State) record(id string) (record, bool) {
	text, _ := s.lookUp(s.progressKeys(id), "progress", id)
	return parseRecord(text)
}

// Ledger restates Kopf's state as a ledger. It fails if the state cannot tell which
// create handlers have run, unless the object is being deleted and none will.
func (s State) Ledger(salt snapshot.Salt) (*ledger.Ledger, error) {
	o, watched := s.object, s.kind.WatchedPaths()
	if removal := s.AnnotationRemoval(); removal != nil {
		o = o.Patched(removal)
	}
	current := snapshot.Take(o, watched)
	l := &ledger.Ledger{UID: o.UID, Version: s.kind.GVK.Version}
	text, place := s.lookUp(s.handledKeys(), s.settings.handledKey())
	var handled jsondoc.Doc
	if err := kjson.Unmarshal([]byte(text), &handled); place != "" && (err != nil || handled == nil) && !o.Deleting {
		return nil, fmt.Errorf("%s is not a JSON object, so it is unknown what Kopf has done and no handler is called: "+
			"set it to {} to run the update handlers, or remove it to run the create handlers", place)
	}
	change := registry.Create
	if handled != nil {
		base, err := s.baseline(handled, o)
		if err != nil {
			return nil, err
		}
		change, l.Created, l.Settled = registry.Update, true, base
		if len(salt.Diff(base, current, nil))+len(salt.Diff(base, current, watched)) == 0 {
			l.Settled, l.Generation = current, o.Generation
		}
	}
	if o.Deleting {
		change = registry.Delete
	}
	if change == registry.Create {
		if err := s.checkCreation(); err != nil {
			return nil, err
		}
	}
	var owedFirstValue []*registry.Handler
	for _, h := range s.kind.Handlers {
		switch r := s.progress(h, change); {
		case change == registry.Create && h.FirstValue && r.State != ledger.Done:
			owedFirstValue = append(owedFirstValue, h)
		case change == registry.Create && h.FirstValue:
			l.Settled = current
		case h.Cause != change:
		case change == registry.Update && r.State == ledger.Done:
			l.Put(ledger.Record{ID: r.ID, Cause: r.Cause, Changes: 1, Base: current})
		case change == registry.Update && len(r.Steps) > 0:
			r.StepsOn = salt.Fingerprint(current, h.Fields)
			l.Put(r)
		default:
			if l.Put(r); change == registry.Create && (r.State == ledger.Done || len(r.Steps) > 0) {
				l.Settled = current // so that an edit from now on reaches the update handlers
			}
		}
	}
	for _, h := range owedFirstValue {
		if !l.Settled.IsZero() { // otherwise the planner starts them as for any new object
			l.Put(ledger.Record{ID: h.ID, Cause: h.Cause.String(), First: true})
		}
	}
	return l, nil
}

// progress sums up the records of the Kopf handlers that h stands for.
func (s State) progress(h *registry.Handler, change registry.Cause) ledger.Record {
	var done, unfinished, begun bool
	steps := map[string]json.RawMessage{}
	results := sync.OnceValue(func() map[string]gjson.Result { return gjson.Parse(s.object.Field(fieldpath.Path{"status"})).Map() })
	for _, id := range s.settings.idsOf(h) {
		r, found := s.record(id)
		if !found || !r.serves(change) {
			continue
		}
		done, unfinished, begun = done || r.succeeded(), unfinished || !r.succeeded(), begun || r.Retries > 0
		for _, child := range slices.Compact(slices.Sorted(slices.Values(r.Subrefs))) {
			if sub, _ := s.record(child); sub.succeeded() && sub.serves(change) {
				steps[strings.TrimPrefix(child, id+"/")] = json.RawMessage(cmp.Or(results()[child].Raw, "null"))
			}
		}
	}
	summary := ledger.Record{ID: h.ID, Cause: h.Cause.String()}
	switch {
	case done && !unfinished:
		summary.State = ledger.Done
	case len(steps) > 0:
		summary.State, summary.Steps = ledger.Owed, steps
	case begun:
		summary.State = ledger.Owed
	}
	return summary
}

// checkCreation makes sure that no success of Kopf's is overlooked, whether through
// damage or through an id that nobody has mapped.
func (s State) checkCreation() error {
	// By place, each record that nothing has accounted for yet.
	records := map[string]string{}
	for key, value := range s.annotations {
		if !strings.HasSuffix(key, "/kopf-managed") && !slices.Contains(s.progressKeys("touch-dummy"), key) {
			records["the annotation "+key] = value
		}
	}
	inStatus := func(id string) string {
		return fieldpath.Path{"status", s.settings.statusField(), "progress", id}.String()
	}
	for id, value := range jsondoc.Child(s.status, "progress") {
		records[inStatus(id)] = jsondoc.Text(value)
	}
	known, someUnrecorded := slices.Collect(maps.Keys(s.settings.Handlers)), false
	for _, place := range slices.Sorted(maps.Keys(records)) {
		r, ok := parseRecord(records[place])
		if !ok {
			return fmt.Errorf("%s is not a progress record, so it is unknown what Kopf has done and no handler is called: "+
				"restore it, or remove it to run that handler again", place)
		}
		known = append(known, r.Subrefs...)
	}
	for _, h := range s.kind.Handlers {
		ids := s.settings.idsOf(h)
		known = append(known, ids...)
		someUnrecorded = someUnrecorded || h.Cause == registry.Create && !slices.ContainsFunc(ids, func(id string) bool {
			_, found := s.record(id)
			return found
		})
	}
	for _, id := range known {
		delete(records, inStatus(id))
		for _, key := range s.progressKeys(id) {
			delete(records, "the annotation "+key)
		}
	}
	for _, place := range slices.Sorted(maps.Keys(records)) {
		if r, _ := parseRecord(records[place]); someUnrecorded && r.serves(registry.Create) && (r.succeeded() || len(r.Subrefs) > 0) {
			return fmt.Errorf("%s is the progress of a Kopf handler that maps to none of this operator's, so a create handler might repeat its work and none is called: "+
				"name its id in runtime.KopfHandlers, with \"\" if it is gone", place)
		}
	}
	return nil
}
