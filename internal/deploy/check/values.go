package check

import (
	"context"
	"fmt"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/gopf-dev/gopf/internal/deploy/pruning"
	"github.com/gopf-dev/gopf/internal/kube"
)

const keepFix = "use run --install-crds, which keeps the fields that have values"

// StoredValues warns of the values that one of the operator's own CRDs would prune if it
// were applied as it is. converts says that the operator converts between its versions.
func StoredValues(ctx context.Context, cluster *kube.Cluster, wanted *apiextensionsv1.CustomResourceDefinition, converts bool) ([]Problem, error) {
	current, err := pruning.Published(ctx, cluster, wanted)
	if current == nil {
		return nil, err
	}
	losses := pruning.Find(ctx, cluster, current, wanted, converts)
	if len(losses.All) == 0 {
		return nil, nil
	}
	what := fmt.Sprintf("this build's CRD %s would prune stored values at %s", wanted.Name, losses)
	if losses.Uncounted != nil {
		what += fmt.Sprintf(": %v", losses.Uncounted)
	}
	return []Problem{{
		What: what, Warning: true,
		Fix: "keep the fields in the Go type, or " + keepFix + "; add --allow-pruning once the values may be lost",
	}}, nil
}

// AvoidApplying takes the advice to apply the manifests out of each fix, for CRDs that would prune values.
func AvoidApplying(problems []Problem) {
	for i := range problems {
		if fix := &problems[i].Fix; *fix == InstallFix {
			*fix = keepFix
		} else {
			*fix = strings.TrimPrefix(*fix, applyOr)
		}
	}
}
