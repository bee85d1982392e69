package write

import (
	"context"

	"github.com/gopf-dev/gopf/internal/engine/draft"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/object"
)

func (w *Writer) dryRun(ctx context.Context, resource *kube.Resource, base *object.Object, patch kube.Patch) plan.Reply {
	patch.DryRun = true
	reply, err := resource.Patch(ctx, patch, w.parser(resource))
	if err != nil {
		return w.failure(ctx, resource, base, err)
	}
	return plan.Reply{Object: reply}
}

// Diagnose looks for a write that passes without a handler's changes, and one that is
// then refused with them. In that order, a refusal that has passed blames nobody.
func (w *Writer) Diagnose(ctx context.Context, resource *kube.Resource, d plan.Diagnose) plan.Reply {
	type trial struct {
		author        string
		without, with *draft.Request
	}
	var trials []trial
	for _, suspect := range d.Suspects {
		trials = append(trials, trial{suspect.Author, suspect.Without, d.All})
	}
	for _, suspect := range d.Suspects {
		if len(d.Suspects) > 1 { // several may be at fault
			trials = append(trials, trial{suspect.Author, d.None, suspect.Alone})
		}
	}
	for _, t := range trials {
		reply := w.dryRun(ctx, resource, d.All.Base, patchOf(t.without))
		if reply.Result == plan.Accepted {
			if reply = w.dryRun(ctx, resource, d.All.Base, patchOf(t.with)); isRefusal(reply) {
				return plan.Reply{Author: t.author, Err: reply.Err}
			}
		}
		if reply.Result != plan.Accepted && !isRefusal(reply) {
			return reply
		}
	}
	return plan.Reply{}
}
