package check

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/gopf-dev/gopf/internal/kube"
)

// OldestKubernetes is the oldest minor version that gopf supports.
const OldestKubernetes = "1.29"

// Version warns of a server that is older than OldestKubernetes. One that does not
// give its version, or gives a development build's, is no cause for a warning.
func Version(ctx context.Context, cluster *kube.Cluster) []Problem {
	release, _ := cluster.Release(ctx) // the other checks report a server that is out of reach
	running, err := version.ParseGeneric(release)
	if err != nil || running.Major() == 0 || running.AtLeast(version.MustParseGeneric(OldestKubernetes)) {
		return nil
	}
	return []Problem{{
		What:    fmt.Sprintf("the API server runs Kubernetes %s, and gopf supports %s and later", release, OldestKubernetes),
		Fix:     "upgrade the cluster; until then the operator runs untested, and the server may ignore or refuse parts of its manifests",
		Warning: true,
	}}
}
