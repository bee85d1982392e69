package helm

import (
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/adapter/internal/sdk"
	"github.com/gopf-dev/gopf/status"
)

// These conditions are present only while they are true.
const (
	releaseFailed  = "ReleaseFailed"
	irreconcilable = "Irreconcilable"
)

// maxShownManifest leaves room in the object for everything else.
const maxShownManifest = 256 << 10

func (p *pass) releaseFailed(reason string, err error) error {
	p.clear(irreconcilable)
	p.SetCondition(metav1.Condition{Type: releaseFailed, Status: metav1.ConditionTrue, Reason: reason, Message: err.Error()})
	return err
}

func (p *pass) irreconcilable(err error) error {
	p.SetCondition(metav1.Condition{Type: irreconcilable, Status: metav1.ConditionTrue, Reason: "ReconcileError", Message: err.Error()})
	return err
}

func (p *pass) clear(conditionType string) {
	sdk.EditStatus(p.Request, func(fields status.Fields) {
		if conditions, isList := fields["conditions"].([]any); isList {
			fields["conditions"] = slices.DeleteFunc(conditions, func(c any) bool {
				condition, _ := c.(map[string]any)
				return condition["type"] == conditionType
			})
		}
	})
}

func (p *pass) reportDeployed(current *release) {
	reason := "UpgradeSuccessful"
	if current.Version == 1 {
		reason = "InstallSuccessful"
	}
	p.clear(releaseFailed)
	p.SetCondition(metav1.Condition{Type: "Deployed", Status: metav1.ConditionTrue, Reason: reason, Message: current.Info.Notes})
	shown := map[string]any{"name": p.name}
	if len(current.Manifest) <= maxShownManifest {
		shown["manifest"] = withoutSecrets(current.Manifest)
	}
	sdk.EditStatus(p.Request, func(fields status.Fields) { fields["deployedRelease"] = shown })
}

var documentStart = regexp.MustCompile(`(?m)^---\n`)

// withoutSecrets keeps a Secret's values from those who may read only the object.
func withoutSecrets(manifest string) string {
	documents := documentStart.Split(manifest, -1)
	for i, document := range documents {
		objects, err := parseManifest(document)
		hide := err != nil
		for _, o := range objects {
			hide = hide || o.GetObjectKind().GroupVersionKind().Kind == "Secret"
		}
		if hide {
			documents[i] = "# A Secret is left out.\n"
		}
	}
	return strings.Join(documents, "---\n")
}
