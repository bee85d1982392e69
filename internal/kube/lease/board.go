package lease

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/kube/shard"
)

// Sharded replicas keep all that they share on the one Lease, and hold it under one
// identity, so that a replica with leader election waits for them all. Each write is a
// JSON patch that tests what it relies on, so the API server does all the deciding.
// Renewals by different replicas test different keys, and never conflict.

// These are a stored format.
const (
	sharedIdentity = "gopf-shards"
	tableKey       = "gopf.dev/shards"
	// beatPrefix and a member's id make the key of a value that is new with each of its writes.
	beatPrefix = "beat.gopf.dev/"
)

// errOutdated says that a write was for a state that is no more.
var errOutdated = errors.New("the Lease has changed")

// board is a Lease as sharded replicas read it.
type board struct {
	*coordinationv1.Lease
	// table is nil unless sharded replicas hold the Lease.
	table *shard.Table
}

func boardOf(lease *coordinationv1.Lease) board {
	b, table := board{Lease: lease}, &shard.Table{}
	if b.holder() == sharedIdentity && json.Unmarshal([]byte(lease.Annotations[tableKey]), table) == nil {
		b.table = table
	}
	return b
}

// TableOf returns who has which shares, or nil if sharded replicas do not hold the Lease.
func TableOf(lease *coordinationv1.Lease) *shard.Table { return boardOf(lease).table }

func (b board) holder() string {
	if b.Spec.HolderIdentity == nil {
		return ""
	}
	return *b.Spec.HolderIdentity
}

func (b board) beatOf(id string) string { return b.Annotations[beatPrefix+id] }

func (b board) beatNumber(id string) int64 {
	number, _ := strconv.ParseInt(b.beatOf(id), 10, 64) // 0 stands for none
	return number
}

func (b board) has(id string) bool { return b.table != nil && b.table.Member(id) != nil }

type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitempty"`
}

func annotation(key string) string {
	return "/metadata/annotations/" + strings.ReplaceAll(key, "/", "~1")
}

func textOf(table shard.Table) string {
	text, _ := json.Marshal(table) // it has nothing that cannot be encoded
	return string(text)
}

// changes are what it takes to replace the table. A member is removed only if it has not written since.
func (b board) changes(next shard.Table) []operation {
	next.Serial++
	operations := []operation{{"test", annotation(tableKey), b.Annotations[tableKey]}, {"add", annotation(tableKey), textOf(next)}}
	seconds := int32(1)
	for _, m := range next.Members {
		seconds = max(seconds, m.Seconds)
	}
	for _, m := range b.table.Members {
		if key := annotation(beatPrefix + m.ID); next.Member(m.ID) == nil && b.beatOf(m.ID) != "" {
			operations = append(operations, operation{"test", key, b.beatOf(m.ID)}, operation{"remove", key, nil})
		}
	}
	if len(next.Members) == 0 {
		operations = append(operations, operation{"remove", "/spec/holderIdentity", nil})
	}
	return append(operations, operation{"add", "/spec/leaseDurationSeconds", seconds})
}

func (r *Replica) nextBeat() string {
	r.beats++
	return strconv.FormatInt(r.beats, 10)
}

// write renews the Lease, and replaces the table unless next is nil. It tests this
// replica's last beat, so once it has succeeded no earlier write can arrive late.
func (r *Replica) write(ctx context.Context, next *shard.Table) error {
	b, beat := r.board, annotation(beatPrefix+r.me.ID)
	operations := []operation{{"test", "/spec/holderIdentity", sharedIdentity}, {"add", "/spec/renewTime", metav1.NewMicroTime(r.now())}}
	if b.has(r.me.ID) {
		operations = append(operations, operation{"test", beat, b.beatOf(r.me.ID)})
	}
	if next != nil {
		operations = append(operations, b.changes(*next)...)
	}
	if next == nil || next.Member(r.me.ID) != nil {
		operations = append(operations, operation{"add", beat, r.nextBeat()})
	}
	patch, _ := json.Marshal(operations) // as above
	return r.send(ctx, "patch", func(ctx context.Context) (*coordinationv1.Lease, error) {
		return r.leases.Patch(ctx, r.options.Name, types.JSONPatchType, patch, metav1.PatchOptions{})
	})
}

// takeOver makes this replica the only member, of a Lease that nobody holds or that does not exist.
func (r *Replica) takeOver(ctx context.Context) error {
	next, now := r.board.DeepCopy(), metav1.NewMicroTime(r.now())
	maps.DeleteFunc(next.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, beatPrefix) })
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, tableKey, textOf(shard.Table{Members: []shard.Member{r.me}}))
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, beatPrefix+r.me.ID, r.nextBeat())
	next.Spec.HolderIdentity, next.Spec.LeaseDurationSeconds = new(sharedIdentity), new(r.me.Seconds)
	next.Spec.AcquireTime, next.Spec.RenewTime = &now, &now
	if next.ResourceVersion == "" {
		return r.send(ctx, "create", func(ctx context.Context) (*coordinationv1.Lease, error) {
			return r.leases.Create(ctx, next, metav1.CreateOptions{})
		})
	}
	return r.send(ctx, "update", func(ctx context.Context) (*coordinationv1.Lease, error) {
		return r.leases.Update(ctx, next, metav1.UpdateOptions{})
	})
}

// checkPatch tries the one verb that leader election does without. A replica that lacks
// it must not be ready, or a rolling update would stop the last leader for it.
func (r *Replica) checkPatch(ctx context.Context) bool {
	if r.mayPatch {
		return true
	}
	request, cancel := r.bound(ctx)
	defer cancel()
	_, err := r.leases.Patch(request, r.options.Name, types.JSONPatchType, []byte("[]"), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
	if r.mayPatch = !kube.LacksPermission(err); !r.mayPatch { // the writes themselves show any other trouble
		r.note(ctx, &r.writeProblem, "patch", err)
	}
	return r.mayPatch
}

func (r *Replica) send(ctx context.Context, verb string, write func(context.Context) (*coordinationv1.Lease, error)) error {
	request, cancel := r.bound(ctx)
	defer cancel()
	sent := r.now()
	lease, err := write(request)
	if r.mustRead = err != nil; isOutdated(err, verb) {
		r.note(ctx, &r.writeProblem, verb, nil)
		return errOutdated
	}
	if r.note(ctx, &r.writeProblem, verb, err); err != nil {
		return err
	}
	if r.see(lease); r.board.has(r.me.ID) {
		r.renewed(sent)
	}
	return nil
}

// isOutdated tells a failed test from a refusal by admission, which gives a cause.
func isOutdated(err error, verb string) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	failedTest := ok && apierrors.IsInvalid(err) && (status.ErrStatus.Details == nil || len(status.ErrStatus.Details.Causes) == 0)
	return failedTest || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) && verb != "create"
}

func (r *Replica) read(ctx context.Context) error {
	request, cancel := r.bound(ctx)
	defer cancel()
	lease, err := r.leases.Get(request, r.options.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		lease, err = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: r.options.Namespace, Name: r.options.Name}}, nil
	}
	if r.note(ctx, &r.readProblem, "get", err); err != nil {
		return err
	}
	r.see(lease)
	r.mustRead = false
	return nil
}

// see notes since when, by this replica's own clock, each member and the Lease as a whole have been silent.
func (r *Replica) see(lease *coordinationv1.Lease) {
	before := r.board
	if r.board = boardOf(lease); before.Lease == nil || before.ResourceVersion != lease.ResourceVersion {
		r.lastChange = r.now()
	}
	maps.DeleteFunc(r.lastBeat, func(id string, _ time.Time) bool { return !r.board.has(id) || before.beatOf(id) != r.board.beatOf(id) })
	for _, m := range r.members() {
		if _, known := r.lastBeat[m.ID]; !known {
			r.lastBeat[m.ID] = r.now()
		}
	}
}

func (r *Replica) members() []shard.Member {
	if r.board.table == nil {
		return nil
	}
	return slices.Clone(r.board.table.Members)
}

func (r *Replica) oust() error {
	err := fmt.Errorf("lost its place in the lease %s, so handlers were cancelled: start this replica again", r.name())
	r.lose(err)
	return err
}
