package external

import (
	"context"
	"fmt"
	"hash/fnv"
	"strings"
	"time"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// lateness is how long a thing may take to show after an attempt to make it.
const lateness = 30 * time.Second

// look is one call for a resource: it observes the thing, and does what that calls for.
type look[T, S any] struct {
	*Resource[T, S]
	registry.ResourceCall
	request *handler.Request[T]
	session registry.Session
	handler *registry.Handler
	// record is what the ledger is to say.
	record ledger.Resource
	// name is the one that the spec asks for, or "".
	name, owner string
	patience    *patience
}

// patience is what one object's calls remember in this process, to slow down what does not help.
type patience struct {
	// looks and updates are apart, since an update may leave the thing busy for a while.
	looks, updates backoff
	// drift gets no further update before notBefore.
	drift     string
	notBefore time.Time
	// deleting is set once Delete has succeeded.
	deleting bool
}

// backoff gives delays that double from a second, for as long as they are up against the same.
type backoff struct {
	against string
	tries   int
}

func (b *backoff) next(against string, limit time.Duration) time.Duration {
	if b.against != against {
		*b = backoff{against: against}
	}
	b.tries++
	return min(time.Second<<min(b.tries-1, 20), limit)
}

func newLook[T, S any](resource *Resource[T, S], r *handler.Request[T]) *look[T, S] {
	call := registry.CallOf(r)
	l := &look[T, S]{Resource: resource, ResourceCall: call.Session.Resource(), request: r, session: call.Session, handler: call.Handler, owner: Owner(r)}
	if l.record = l.Stored; l.Name != nil {
		l.name = l.Name(r.Object)
	}
	all := handler.Memo[map[*registry.Handler]*patience](r)
	if *all == nil {
		*all = map[*registry.Handler]*patience{}
	}
	if (*all)[l.handler] == nil {
		(*all)[l.handler] = &patience{}
	}
	l.patience = (*all)[l.handler]
	return l
}

func (l *look[T, S]) run(ctx context.Context) error {
	if l.Ending {
		return l.end(ctx)
	}
	seen, err := l.findOrStartOver(ctx)
	switch {
	case err != nil:
		return err
	case seen.Found == nil:
		return l.absent(ctx)
	}
	return l.present(ctx, seen)
}

// findOrStartOver is find, but heeds a retry. It looks first, since the person may also
// have given the id, or put the thing back.
func (l *look[T, S]) findOrStartOver(ctx context.Context) (sighting[S], error) {
	seen, err := l.find(ctx)
	retried := l.record.Stage.NeedsPerson() && l.Nudge != l.record.Nudge && names.IsSingleRetry(l.Nudge)
	if err != nil || !retried || seen.isOurs() {
		return seen, err
	}
	l.startOver()
	return l.find(ctx)
}

func (l *look[T, S]) set(record ledger.Resource) {
	if record != l.record {
		l.record = record
		l.session.SetResource(record)
	}
}

// store returns once the ledger has a record. Otherwise the one before stands.
func (l *look[T, S]) store(ctx context.Context, record ledger.Resource) error {
	before := l.record
	l.set(record)
	err := l.request.Save(ctx)
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		l.set(before)
	}
	return err
}

func (l *look[T, S]) hasHadThing() bool {
	return l.record.ID != "" || l.record.Stage == ledger.Owned || l.record.Stage == ledger.Missing
}

// startOver forgets the thing. One that is known to have existed is made under a new idempotency key.
func (l *look[T, S]) startOver() {
	record := ledger.Resource{Stage: ledger.Unmade, Remakes: l.record.Remakes, Updates: l.record.Updates, Updating: l.record.Updating}
	if l.hasHadThing() || l.record.Name != l.name && l.record.Stage != ledger.Unknown {
		record.Remakes++
	}
	l.set(record)
}

func (l *look[T, S]) now() ledger.Moment { return ledger.At(l.request.Now()) }

// untilNextLook puts each object's looks at its own point in the period, so that they are spread out.
func (l *look[T, S]) untilNextLook() time.Duration {
	_, _, _, uid := l.session.Identity()
	phase := fnv.New64a()
	_, _ = phase.Write([]byte(string(uid) + l.owner)) // a hash does not fail
	every := uint64(l.Every)
	return time.Duration(every - (uint64(l.request.Now().UnixNano())+phase.Sum64()%every)%every)
}

func waiting(reason string, delay time.Duration, format string, args ...any) error {
	return &registry.WaitError{Reason: reason, Delay: delay, Message: fmt.Sprintf(format, args...)}
}

// soon is the delay before another look at something that should change.
func (l *look[T, S]) soon(against string, limit time.Duration) time.Duration {
	return l.patience.looks.next(against, min(limit, l.Every))
}

// maxBusyDelay bounds the time between looks at a thing that is about to change.
const maxBusyDelay = 15 * time.Second

// awaitSight returns a wait while absence is not to be believed yet.
func (l *look[T, S]) awaitSight() error {
	if record := l.record; record.Ended == 0 { // the attempt may have gone on until just now
		record.Ended = l.now()
		l.set(record)
	}
	left := l.record.Ended.Time().Add(lateness).Sub(l.request.Now())
	if left <= 0 {
		return nil
	}
	const unseen = "it has not been seen since the attempt to make it, and may yet appear"
	message := unseen
	if strings.HasPrefix(l.LastMessage, createFailed) { // or Ready would hide the cause for most of the time
		message = strings.TrimSuffix(l.LastMessage, "; "+unseen) + "; " + unseen
	}
	return &registry.WaitError{Delay: min(l.soon("sight", maxBusyDelay), left), Unseen: true, Message: message}
}

func (l *look[T, S]) hintKey() string {
	operator, _, _, _ := l.session.Identity()
	return operator.ResourceID(l.handler.FirstID())
}

// hint reads the annotation. bound is set if this object's operator could have written it.
func (l *look[T, S]) hint() (id string, bound bool) {
	text := l.session.Annotation(l.hintKey())
	owner, rest, cut := strings.Cut(text, ":")
	switch {
	case cut && owner == l.owner:
		return rest, true
	case cut && len(owner) == len(l.owner) && strings.Trim(owner, "0123456789abcdef") == "":
		return "", false // it came with a copy
	}
	return strings.TrimSpace(text), false
}

// keepHint puts the id where a backup has it.
func (l *look[T, S]) keepHint() {
	if hint := l.owner + ":" + l.record.ID; l.record.ID != "" && l.session.Annotation(l.hintKey()) != hint {
		l.session.Annotate(l.hintKey(), hint)
	}
}

func (l *look[T, S]) retryCommand() string {
	_, kind, key, _ := l.session.Identity()
	return fmt.Sprintf("run retry %s/%s", kind.GVK.Kind, key.Name)
}
