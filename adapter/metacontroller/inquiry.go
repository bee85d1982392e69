package metacontroller

import (
	"context"
	"encoding/json"
	"maps"

	"github.com/gopf-dev/gopf/handler"
)

type question struct {
	Controller  json.RawMessage `json:"controller"`
	Parent      *object         `json:"parent,omitzero"`
	Children    objectMap       `json:"children,omitzero"`
	Object      *object         `json:"object,omitzero"`
	Attachments objectMap       `json:"attachments,omitzero"`
	Related     objectMap       `json:"related"`
	Finalizing  bool            `json:"finalizing"`
}

// inquiry is what a sync or finalize hook is told in one pass, for every revision.
type inquiry struct {
	controller        *controller
	hook              *hook
	r                 *request
	finalizing        bool
	parent            *object
	children, related objectMap
	// existing also has the children that the hook's version hides.
	existing []*object
}

// wish is a hook's checked answer. A decorator's can say all that a composite's can,
// so it stands for both.
type wish struct {
	decoratorReply
	children []*object
	// kept holds the children that are not to be updated yet.
	kept map[*object]bool
}

func (c *controller) inquire(ctx context.Context, r *request, h *hook, finalizing bool) (q *inquiry, err error) {
	q = &inquiry{controller: c, hook: h, r: r, finalizing: finalizing, parent: shownToHooks(r.Object)}
	if q.children, q.existing, err = c.observe(ctx, r, h); err != nil {
		return nil, err
	}
	q.related, err = c.related(ctx, r, h)
	return q, err
}

// shownToHooks leaves out gopf's annotations. A hook that copies the parent's into a
// Pod template would otherwise replace the Pods each time that they change.
func shownToHooks(parent *object) *object {
	shown, annotations := parent.DeepCopy(), parent.GetAnnotations()
	if maps.DeleteFunc(annotations, func(key, _ string) bool { return isBookkeeping(key) }); len(annotations) == 0 {
		annotations = nil
	}
	shown.SetAnnotations(annotations)
	return shown
}

// ask calls the hook for the parent as it is.
func (q *inquiry) ask(ctx context.Context) (*wish, error) {
	return q.askFor(ctx, q.parent, handler.Memo[tagged](q.r))
}

// askAbout calls the hook for an earlier revision. The kept ETag is the latest one's,
// so it is neither sent nor replaced.
func (q *inquiry) askAbout(ctx context.Context, values fields) (*wish, error) {
	parent, err := atRevision(q.parent, values)
	if err != nil {
		return nil, err
	}
	return q.askFor(ctx, parent, nil)
}

func (q *inquiry) askFor(ctx context.Context, parent *object, tags *tagged) (w *wish, err error) {
	c, w := q.controller, &wish{}
	asked := question{Controller: c.text, Related: q.related, Finalizing: q.finalizing}
	if c.isDecorator() {
		asked.Object, asked.Attachments = parent, q.children
		w.decoratorReply, err = call[decoratorReply](ctx, q.hook, q.r, tags, asked)
	} else {
		asked.Parent, asked.Children = parent, q.children
		var reply compositeReply
		if reply, err = call[compositeReply](ctx, q.hook, q.r, tags, asked); reply.Status == nil {
			reply.Status = fields{}
		}
		w.decoratorReply = decoratorReply{Status: reply.Status, Attachments: reply.Children, ResyncAfterSeconds: reply.ResyncAfterSeconds, Finalized: reply.Finalized}
	}
	if err != nil {
		return nil, err
	}
	if w.children, err = c.desire(parent, w.Attachments); err != nil {
		return nil, q.hook.failure(err)
	}
	return w, nil
}
