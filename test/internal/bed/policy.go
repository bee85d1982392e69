package bed

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Denial is the message of the policies that Deny makes.
const Denial = "denied by the test's policy"

// Deny has a ValidatingAdmissionPolicy refuse the updates to resources, such as
// "widgets/status", in the test's namespace, unless a CEL expression holds. It returns
// once the policy is in force, and lift once it no longer is.
func (b *Bed) Deny(resources, unless, reason string) (lift func()) {
	b.T.Helper()
	policies := b.Objects("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy").In("")
	bindings := b.Objects("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding").In("")
	// It also refuses a ConfigMap, which shows when it is in force.
	policies.Create(b.Namespace, fmt.Sprintf(`spec: {
		matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [UPDATE], resources: [%s, configmaps]}]},
		validations: [{expression: %q, reason: %s, message: %q}]}`, resources, "request.name != 'policy-probe' && ("+unless+")", reason, Denial))
	bindings.Create(b.Namespace, fmt.Sprintf(`spec: {policyName: %[1]s, validationActions: [Deny],
		matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}}}`, b.Namespace))
	maps := b.Objects("v1", "ConfigMap")
	probe := maps.Create("policy-probe", "{}")
	denies := func() bool {
		return strings.Contains(fmt.Sprint(b.Client.Patch(b.Ctx, probe, client.RawPatch(types.MergePatchType, []byte("{}")))), Denial)
	}
	b.Eventually("the policy to be in force", denies)
	return func() {
		b.T.Helper()
		bindings.Delete(b.Namespace)
		policies.Delete(b.Namespace)
		b.Eventually("the policy to be lifted", func() bool { return !denies() })
		maps.Delete(probe.GetName())
	}
}
