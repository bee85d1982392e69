package write

import (
	"context"
	"errors"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gopf-dev/gopf/internal/engine/draft"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/object"
)

// This file makes the operator's own writes to custom resources cheap for the server.
// A PUT spares it merging a patch, and a reply with only metadata spares it encoding
// the object. Both say the same as the plain patch, and carry the same resource version.

// maxPut is the size from which sending a whole object costs more than it saves.
const maxPut = 64 << 10

var errOvertaken = errors.New("the API server changed the write, and the object has changed again since")

// permission is what is known of whether the operator may PUT to one endpoint. The
// manifests of earlier releases grant only patch.
type permission struct{ state atomic.Int32 }

const (
	untried int32 = iota
	// trying keeps all other writes to PATCH, so that the server refuses only one.
	trying
	granted
	refused
)

func (p *permission) ask() bool {
	return p.state.Load() == granted || p.state.CompareAndSwap(untried, trying)
}

// note takes in how a PUT ended, and reports whether it has to be sent as a PATCH.
func (p *permission) note(err error) (isRefused bool) {
	switch {
	case kube.LacksPermission(err) || apierrors.IsMethodNotSupported(err):
		p.state.Store(refused)
		return true
	case err == nil:
		p.state.CompareAndSwap(trying, granted)
	default:
		p.state.CompareAndSwap(trying, untried)
	}
	return false
}

// isCheapFor leaves out built-in kinds, whose objects a server of another version may
// have sent without some fields, and kinds with no generation to show a change of spec.
func (w *Writer) isCheapFor(r *draft.Request) bool {
	return r.Edit == nil && r.Base.Generation > 0 && r.Base.Size() <= maxPut && !kube.IsBuiltIn(w.Kind.GVK.Group)
}

// guessAfter is what a reply with only metadata would leave unknown, or NoGuess if the whole reply is needed.
func (w *Writer) guessAfter(write plan.Write) object.Guess {
	r := write.Request
	switch {
	case !write.MayGuess || r.Base.Guess == object.GuessedStatus || w.altersMetadata.Load():
	case r.Subresource != "":
		return object.GuessedStatus
	case len(r.Patch) == 1 && r.Patch["metadata"] != nil:
		return object.GuessedBody
	}
	return object.NoGuess
}

// send returns the object as a write has left it.
func (w *Writer) send(ctx context.Context, resource *kube.Resource, write plan.Write) (*object.Object, error) {
	r, parser := write.Request, w.parser(resource)
	request := patchOf(r)
	patch, whole, isCheap := request.Body, "", w.isCheapFor(r)
	if isCheap {
		whole, isCheap = r.Base.Merged(patch)
	}
	if !isCheap {
		return resource.Patch(ctx, request, parser)
	}
	// A PUT would store what is only guessed. The status endpoint takes nothing but the status.
	may, isKnown := &w.mayPut, r.Base.Guess == object.NoGuess
	if r.Subresource != "" {
		may, isKnown = &w.mayPutStatus, r.Base.Guess != object.GuessedStatus
	}
	guess := w.guessAfter(write)
	request.Body, request.Whole, request.OnlyMetadata = whole, isKnown && may.ask(), guess != object.NoGuess
	var reply *object.Object
	var err error
	if request.Whole {
		reply, err = resource.Patch(ctx, request, parser)
	}
	if !request.Whole || may.note(err) {
		request.Body, request.Whole = patch, false
		reply, err = resource.Patch(ctx, request, parser)
	}
	switch {
	case err != nil || reply.Text("kind") != "PartialObjectMetadata" || deletedBy(r, reply):
		return reply, err
	case reply.ResourceVersion == r.Base.ResourceVersion:
		return r.Base, nil
	}
	if guessed := parser.Guessed(whole, reply, guess); guessed != nil {
		return guessed, nil
	}
	return w.readAltered(ctx, resource, reply)
}

// readAltered fetches a version that admission has changed.
func (w *Writer) readAltered(ctx context.Context, resource *kube.Resource, reply *object.Object) (*object.Object, error) {
	w.altersMetadata.Store(true)
	current := w.Read(ctx, resource, reply)
	if current.Result != plan.Accepted || current.Object.ResourceVersion != reply.ResourceVersion {
		return nil, errOvertaken // which counts as a lost reply
	}
	return current.Object, nil
}
