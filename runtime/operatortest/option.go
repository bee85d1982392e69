package operatortest

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
)

// A setting is how an Env differs from the usual one. Several can be joined.
type setting int

const (
	asDeployed setting = 1 << iota
	workloads
)

func (s setting) has(other setting) bool { return s&other != 0 }

// AsDeployed has [StartWith] or [Crash] run the operator as the ServiceAccount of its
// manifests, as they are when it serves all namespaces. A request that those do not
// allow fails the test, with the rule to add.
func AsDeployed() CrashOption { return CrashOption{setting: asDeployed} }

// Workloads has [StartWith] or [Crash] give the test a cluster where Pods are
// scheduled and become ready, claims are bound and Jobs complete. No container runs.
// The Pod annotation gopf.dev/sandbox, as "unready" or "failed", has a Pod be so. Tests
// without this option share another cluster, where nothing acts on workloads.
func Workloads() CrashOption { return CrashOption{setting: workloads} }

// rolloutPaths are what the scheduler and the workload controllers write differently in each run.
func (e *Env) rolloutPaths(object *unstructured.Unstructured) []fieldpath.Path {
	kind := object.GroupVersionKind().GroupKind()
	if !e.settings.has(workloads) || !slices.Contains([]string{"apps", "batch"}, kind.Group) && kind.String() != "Pod" {
		return nil
	}
	return []fieldpath.Path{{"status"}, {"spec", "nodeName"}, {"metadata", "annotations", "deployment.kubernetes.io/revision"}}
}
