package write

import (
	"context"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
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
		switch reply := w.compare(ctx, resource, t.without, t.with); {
		case isRefusal(reply):
			return plan.Reply{Author: t.author, Err: reply.Err}
		case reply.Result != plan.Accepted:
			return reply
		}
	}
	return plan.Reply{}
}

// diagnoseEdit lets a refusal stand only if the edit is at fault. Otherwise it is to be sent again.
func (w *Writer) diagnoseEdit(ctx context.Context, resource *kube.Resource, edit *draft.Request, refusal error) plan.Reply {
	if reply := w.compare(ctx, resource, &draft.Request{Base: edit.Base, Patch: jsondoc.Doc{}}, edit); reply.Result != plan.Accepted {
		return reply
	}
	return plan.Reply{Result: plan.Unanswered, Err: refusal}
}

// compare returns a refusal if the server takes the first write and then refuses the
// second, and Accepted if it answers both in any other way.
func (w *Writer) compare(ctx context.Context, resource *kube.Resource, without, with *draft.Request) plan.Reply {
	switch reply := w.dryRun(ctx, resource, without.Base, patchOf(without)); {
	case isRefusal(reply):
		return plan.Reply{}
	case reply.Result != plan.Accepted:
		return reply
	}
	return w.dryRun(ctx, resource, with.Base, patchOf(with))
}
