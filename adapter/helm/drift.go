package helm

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/adapter/internal/sdk"
	"github.com/gopf-dev/gopf/handler"
)

// checked remembers the versions that are known to match a manifest. The server
// rewrites some values, such as 0.5 to 500m, which would else be patched in every pass.
type checked struct {
	revision int
	versions map[types.UID]string
}

// repair makes the cluster match the manifest, and follows the objects from there on.
func (p *pass) repair(ctx context.Context, current *release) error {
	objects, err := p.objects(current, false)
	if err != nil {
		return err
	}
	known, now := handler.Memo[checked](p.Request), checked{current.Version, map[types.UID]string{}}
	if known.revision != current.Version {
		known.versions = nil
	}
	for i, wanted := range objects {
		if objects[i], err = p.repairOne(ctx, wanted, known.versions); err != nil {
			return fmt.Errorf("repair %s %s: %w", wanted.GetKind(), wanted.GetName(), err)
		}
		now.versions[objects[i].GetUID()] = objects[i].GetResourceVersion()
	}
	*known = now
	if !sdk.On(p.watch.WatchDependentResources) {
		return nil
	}
	for _, live := range objects {
		if err := p.Follow(live); err != nil {
			return err
		}
	}
	return nil
}

// repairOne returns the object as it is afterwards.
func (p *pass) repairOne(ctx context.Context, wanted *unstructured.Unstructured, good map[types.UID]string) (*unstructured.Unstructured, error) {
	p.normalize(wanted)
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(wanted.GroupVersionKind())
	err := p.Client.Get(ctx, client.ObjectKeyFromObject(wanted), live)
	if apierrors.IsNotFound(err) {
		p.claim(wanted)
		p.Log.Info("Restoring a missing object", "object", wanted.GetKind()+" "+wanted.GetName())
		return wanted, p.Client.Create(ctx, wanted)
	}
	if err != nil || good[live.GetUID()] == live.GetResourceVersion() || live.GetDeletionTimestamp() != nil {
		return live, err
	}
	if isKept(live) && !isKept(wanted) { // as helm itself would honour
		sdk.Mark(wanted, "annotations", "helm.sh/resource-policy", "keep")
	}
	if outlivesOwner(wanted) {
		if err := p.disown(ctx, live); err != nil {
			return nil, err
		}
	}
	wanted.SetOwnerReferences(live.GetOwnerReferences())
	p.claim(wanted)
	patchType, target := types.MergePatchType, wanted.Object
	if typed, err := scheme.Scheme.New(wanted.GroupVersionKind()); err == nil {
		patchType = types.StrategicMergePatchType
		if target, err = strategicpatch.StrategicMergeMapPatch(live.DeepCopy().Object, wanted.DeepCopy().Object, typed); err != nil {
			return nil, err
		}
	}
	if covers(live.Object, target) {
		return live, nil
	}
	patch, err := json.Marshal(wanted.Object)
	if err != nil {
		return nil, err
	}
	p.Log.V(1).Info("Patching an object to match the release", "object", wanted.GetKind()+" "+wanted.GetName())
	return live, p.Client.Patch(ctx, live, client.RawPatch(patchType, patch))
}

// normalize turns a manifest's object into what helm and the server would store.
func (p *pass) normalize(o *unstructured.Unstructured) {
	delete(o.Object, "status")
	dropNulls(o.Object)
	sdk.Mark(o, "labels", "app.kubernetes.io/managed-by", "Helm")
	sdk.Mark(o, "annotations", "meta.helm.sh/release-name", p.name)
	sdk.Mark(o, "annotations", "meta.helm.sh/release-namespace", p.namespace)
	if plain, found, _ := unstructured.NestedStringMap(o.Object, "stringData"); found && o.GetAPIVersion() == "v1" && o.GetKind() == "Secret" {
		delete(o.Object, "stringData")
		for key, value := range plain {
			_ = unstructured.SetNestedField(o.Object, base64.StdEncoding.EncodeToString([]byte(value)), "data", key) // the server has accepted data as a map
		}
	}
}

// dropNulls removes what a template left blank, which a patch would take as a deletion.
func dropNulls(value any) {
	switch value := value.(type) {
	case map[string]any:
		maps.DeleteFunc(value, func(_ string, member any) bool { return member == nil })
		for _, member := range value {
			dropNulls(member)
		}
	case []any:
		for _, item := range value {
			dropNulls(item)
		}
	}
}

// covers reports whether live has all that wanted has. Its maps may have more.
func covers(live, wanted any) bool {
	switch wanted := wanted.(type) {
	case map[string]any:
		members, _ := live.(map[string]any)
		for key, value := range wanted {
			if !covers(members[key], value) {
				return false
			}
		}
		return len(wanted) > 0 || members != nil
	case []any:
		items, _ := live.([]any)
		return slices.EqualFunc(items, wanted, covers)
	}
	return live == wanted
}
