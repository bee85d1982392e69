package helm

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/adapter/internal/kubeproxy"
	"github.com/gopf-dev/gopf/adapter/internal/sdk"
)

func isKept(o *unstructured.Unstructured) bool {
	return strings.EqualFold(strings.TrimSpace(o.GetAnnotations()["helm.sh/resource-policy"]), "keep")
}

// outlivesOwner is true of what the garbage collector must leave alone. Deleting a
// CRD would take every object of its kind along. The uninstall needs the release's
// records, which a foreground deletion would remove first.
func outlivesOwner(o *unstructured.Unstructured) bool {
	isRecord := o.GetKind() == "Secret" && o.Object["type"] == "helm.sh/release.v1"
	return isKept(o) || isRecord || o.GetKind() == "CustomResourceDefinition"
}

func (p *pass) isOwner(r metav1.OwnerReference) bool { return r.UID == p.owner.GetUID() }

// disown removes the reference that an object got before it was to outlive its owner.
func (p *pass) disown(ctx context.Context, live *unstructured.Unstructured) error {
	before := live.DeepCopy()
	others := slices.DeleteFunc(live.GetOwnerReferences(), p.isOwner)
	if len(others) == len(before.GetOwnerReferences()) {
		return nil
	}
	live.SetOwnerReferences(others)
	return p.Client.Patch(ctx, live, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

// claim marks an object as the release's.
func (p *pass) claim(o *unstructured.Unstructured) {
	if len(validation.IsValidLabelValue(p.watch.chartName)) == 0 {
		sdk.Mark(o, "labels", prefix+"chart", p.watch.chartName)
	}
	// The garbage collector would end a delete hook's Job as soon as it began.
	collecting := p.owner.GetDeletionTimestamp() != nil && slices.Contains(p.owner.GetFinalizers(), metav1.FinalizerDeleteDependents)
	if sdk.CanRefer(o, p.owner) && !outlivesOwner(o) && !collecting {
		sdk.Refer(o, p.owner, true)
	} else {
		sdk.Mention(o, p.owner)
	}
}

func (p *pass) claimApplied(ctx context.Context, o *unstructured.Unstructured, fate kubeproxy.Fate) error {
	if fate != kubeproxy.CreatedByApply {
		return nil
	}
	return sdk.ClaimLate(ctx, p.Client, o, func() { p.claim(o) })
}
