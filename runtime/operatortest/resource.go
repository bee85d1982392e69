package operatortest

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/engine"
	"github.com/gopf-dev/gopf/internal/testenv/kit"
)

// act makes one of a resource's changes outside the cluster, with the fault if this is its point.
func (r *trial) act(ctx context.Context, p *kit.Process, info engine.CallInfo, action string, change func() (string, error)) (id string, err error) {
	if !p.Enter() {
		return "", kit.ErrKilled
	}
	defer p.Leave()
	if r == nil {
		return change()
	}
	send := func() {
		if id, err = change(); action == "Create" && err == nil {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.made[work{info.UID, info.Handler.ID}] = id
		}
	}
	what := fmt.Sprintf("%s of %s for %s:%s%s", action, info.Handler.ID, info.Kind.Kind, info.Key.Name, r.where(info.Key.Namespace))
	if r.count(strings.ReplaceAll(r.normalizer().Text(what), "/", ":")) {
		return "", r.strike(ctx, p, send)
	}
	send()
	return id, err
}

// resolveUnknown does what a person must once a fault has left an object in
// CreateUnknown: it gives the id of what was made, or else asks for a retry.
func (r *trial) resolveUnknown() {
	if r == nil || !r.hasStruck() || r.clean.hadUnknown {
		return
	}
	e := r.env
	e.T.Helper()
	for key, info := range e.journal.takeUnknown() {
		r.mu.Lock()
		id := r.made[key]
		r.mu.Unlock()
		annotation := e.model.Name.Retry()
		if id != "" {
			annotation = e.model.Name.ResourceID(info.Handler.FirstID())
		}
		patch := jsondoc.Doc{"metadata": jsondoc.Doc{"annotations": jsondoc.Doc{annotation: cmp.Or(id, rand.Text())}}}
		Object{e, info.Kind, info.Key}.Patch(jsondoc.Text(patch))
	}
}

func (j *journal) takeUnknown() (unknown map[work]engine.CallInfo) {
	j.locked(func() { unknown, j.unknown = j.unknown, map[work]engine.CallInfo{} })
	return unknown
}
