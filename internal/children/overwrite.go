package children

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/children/managed"
	"github.com/gopf-dev/gopf/internal/children/manifest"
	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/kube"
)

// overwrite applies content to an existing child. An apply removes only what we alone
// have applied, so it can leave a child unlike its declaration, or invalid. The fields
// in the way are therefore made ours first. That changes no value, and leaves the child
// as much in need of the apply as before, so a crash between the two does no harm.
func (c *Call) overwrite(ctx context.Context, w *wanted, content jsondoc.Doc, over *member) (*member, error) {
	// What is left to others counts as declared, so that it is never in the way.
	declared, _ := manifest.WithStored(content, over.Doc(), w.rules.OnlyAtCreation)
	mayBeRenamed := c.isCurrent(w, over) && w.mayHaveLostItem(over)
	var err error
	if mayBeRenamed || len(w.derived(over.applied.In(over.Doc()), declared)) > 0 {
		over, _, err = c.takeOver(ctx, w, over, func(live *managed.Object) ([]*managed.Field, error) {
			if !mayBeRenamed {
				return w.derived(live, declared), nil
			}
			return append(w.derived(live, declared), live.Renamed(declared, over.docBefore())...), nil
		})
		if err != nil {
			return nil, err
		}
	}
	stored, refusal := c.send(ctx, w, content, over)
	if isImmutable(refusal) {
		// Older builds let the parent's labels into selectors, which can never change.
		if kept, found := manifest.WithStored(content, over.Doc(), w.copiedBelowMetadata()); found {
			content = kept
			declared, _ = manifest.WithStored(content, over.Doc(), w.rules.OnlyAtCreation)
			stored, refusal = c.send(ctx, w, content, over)
		}
	}
	if len(faultsOf(refusal)) == 0 || isImmutable(refusal) {
		return stored, refusal
	}
	over, conflicts, err := c.takeOver(ctx, w, over, func(live *managed.Object) ([]*managed.Field, error) {
		return live.Conflicts(declared, c.judge(ctx, w, over))
	})
	switch {
	case apierrors.IsConflict(err):
		return nil, err
	case err != nil || len(conflicts) == 0:
		return nil, errors.Join(refusal, err)
	}
	if stored, err = c.send(ctx, w, content, over); err == nil {
		c.parent.Warn("FieldsRemoved", fmt.Sprintf("%s could not be as declared with %s, which the operator has removed", w.ref, managed.Paths(conflicts)))
	}
	return stored, err
}

// mayHaveLostItem spares most repairs a read. In a custom resource a lost item can pass
// for a value that is ours whole, so there any drift counts.
func (w *wanted) mayHaveLostItem(m *member) bool {
	standing := w.standing(w.manifest.Object)
	if kube.IsBuiltIn(w.kind.Group) {
		return m.applied.LostItem(standing)
	}
	return w.lost(standing, m).Count > 0
}

// derived finds the defaults that a manifest outdates. A Pod's cannot change.
func (w *wanted) derived(stored *managed.Object, declared jsondoc.Doc) []*managed.Field {
	if !kube.IsBuiltIn(w.kind.Group) || w.kind == (schema.GroupKind{Kind: "Pod"}) {
		return nil
	}
	return stored.Derived(declared)
}

func (w *wanted) copiedBelowMetadata() []fieldpath.Path {
	return slices.DeleteFunc(slices.Clone(w.copied), func(path fieldpath.Path) bool { return path[0] == "metadata" })
}

// takeOver makes the fields that pick finds ours alone, and returns the child as it then
// is. It reads the server, since the cache has only our own managed fields.
func (c *Call) takeOver(ctx context.Context, w *wanted, m *member, pick func(*managed.Object) ([]*managed.Field, error)) (_ *member, taken []*managed.Field, err error) {
	text, err := w.resource.Get(ctx, w.key)
	if apierrors.IsNotFound(err) || err == nil && gjson.Get(text, "metadata.resourceVersion").Str != m.ResourceVersion {
		return nil, nil, w.conflict(errors.New("it keeps changing"))
	} else if err != nil {
		return nil, nil, fmt.Errorf("read %s: %w", w.ref, err)
	}
	live := managed.Parse(string(c.families.options.Operator), text)
	if taken, err = pick(live); len(taken) == 0 {
		return m, nil, err
	}
	m, err = c.patchMetadata(ctx, w.resource, m, jsondoc.Doc{"managedFields": live.HandOver(taken)})
	return m, taken, err
}

// judge asks the server, in dry runs, what it makes of patches to one version of a child.
func (c *Call) judge(ctx context.Context, w *wanted, m *member) managed.Judge {
	return func(patch jsondoc.Doc) ([]string, error) {
		patch["metadata"] = jsondoc.Doc{"resourceVersion": m.ResourceVersion}
		err := c.families.options.Client.Patch(ctx, stub(w.resource, w.key), client.RawPatch(types.MergePatchType, []byte(jsondoc.Text(patch))), client.DryRunAll)
		if faults := faultsOf(err); len(faults) > 0 {
			return faults, nil
		}
		return nil, err
	}
}

// faultsOf lists the fields that validation has refused. A policy's denial names none.
func faultsOf(err error) (faults []string) {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsInvalid(err) && status.ErrStatus.Details != nil {
		for _, cause := range status.ErrStatus.Details.Causes {
			if cause.Field != "" {
				faults = append(faults, cause.Field)
			}
		}
	}
	return faults
}

// isImmutable reports whether a change was refused for being one, which no removal mends.
func isImmutable(err error) bool {
	return apierrors.IsInvalid(err) && slices.ContainsFunc([]string{"immutable", "may not change", "updates to statefulset spec"},
		func(words string) bool { return strings.Contains(err.Error(), words) })
}
