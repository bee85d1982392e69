package check

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/deploy/crdschema"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
)

type props = apiextensionsv1.JSONSchemaProps

// InstallFix is the fix for a CRD of the operator's own that is missing or out of date.
const InstallFix = applyOr + "use run --install-crds"

// Schema finds what the cluster would prune from a custom kind's objects. defined
// is the schema that the operator derives for the kind, or nil.
func Schema(ctx context.Context, cluster *kube.Cluster, operator names.Operator, kind *registry.Kind, resource *kube.Resource, defined *props) ([]Problem, error) {
	served, err := cluster.Schema(ctx, kind.GVK)
	name := kind.GVK.Kind + " in " + kind.GVK.GroupVersion().String()
	switch {
	case err != nil:
		return nil, fmt.Errorf("read the schema of %s: %w", name, err)
	case served == nil:
		return []Problem{{
			What: "the cluster publishes no schema for " + name + ", so it was not checked", Warning: true,
			Fix: "if its CRD is new, check again in a few seconds",
		}}, nil
	}
	if pruned := missingFields(defined, served, ""); len(pruned) > 0 {
		return []Problem{{What: fmt.Sprintf("the CRD of %s differs from this build's, and would prune %s", name, strings.Join(pruned, ", ")), Fix: InstallFix}}, nil
	}
	return slices.Concat(prunedResults(name, kind, served), misplacedLedger(name, operator, kind, resource, served)), nil
}

// missingFields lists the outermost fields of want that have would prune.
func missingFields(want, have *props, at string) (missing []string) {
	if want == nil || have == nil {
		return nil
	}
	if want.Items != nil && have.Items != nil {
		return missingFields(want.Items.Schema, have.Items.Schema, at+"[]")
	}
	if want.AdditionalProperties != nil && have.AdditionalProperties != nil {
		return missingFields(want.AdditionalProperties.Schema, have.AdditionalProperties.Schema, at+".*")
	}
	for _, key := range slices.Sorted(maps.Keys(want.Properties)) {
		path := strings.TrimPrefix(at+"."+key, ".")
		field, declared := have.Properties[key]
		switch {
		case path == "metadata":
		case declared:
			missing = append(missing, missingFields(new(want.Properties[key]), &field, path)...)
		case have.AdditionalProperties == nil && (have.XPreserveUnknownFields == nil || !*have.XPreserveUnknownFields):
			missing = append(missing, path)
		}
	}
	return missing
}

// prunedResults is sure of a problem only for a resource, or where the user chose the place,
// as there is no telling whether any other handler returns a result.
func prunedResults(name string, kind *registry.Kind, served *props) (problems []Problem) {
	const fix = "declare the field in the CRD, or set x-kubernetes-preserve-unknown-fields: true on its status"
	var unsure []string
	for _, h := range kind.Handlers {
		path := append(fieldpath.Path{"status"}, h.ResultPath...)
		switch {
		case h.Resource != nil && h.Resource.State == nil:
		case h.Resource != nil:
			if pruned := missingFields(crdschema.Result{Path: h.ResultPath, Type: h.Resource.State}.Schema(), served, ""); len(pruned) > 0 {
				problems = append(problems, Problem{What: fmt.Sprintf("the schema of %s would prune the state of %s at %s", name, h.ID, strings.Join(pruned, ", ")), Fix: fix})
			}
		case crdschema.Keeps(served, path):
		case h.ResultPlaced:
			problems = append(problems, Problem{What: fmt.Sprintf("the schema of %s would prune the result of %s at %s", name, h.ID, path), Fix: fix})
		case !kind.Guest && h.Cause != registry.Delete:
			unsure = append(unsure, path.String())
		}
	}
	if len(unsure) > 0 {
		problems = append(problems, Problem{
			What: fmt.Sprintf("the schema of %s would prune any result at %s", name, strings.Join(unsure, ", ")), Warning: true,
			Fix: "for each handler that returns one, " + fix,
		})
	}
	return problems
}

func misplacedLedger(name string, operator names.Operator, kind *registry.Kind, resource *kube.Resource, served *props) []Problem {
	const outcome = ", so the ledger goes in an annotation and objects get no Ready condition"
	const orGuest = "; or use handler.Guest if the status is another controller's"
	switch {
	case kind.Guest || !kind.Has(registry.Stored):
	case !resource.HasStatus:
		return []Problem{{What: name + " has no status subresource" + outcome, Fix: "add \"subresources: {status: {}}\" to the CRD" + orGuest, Warning: true}}
	case !crdschema.Keeps(served, fieldpath.Path{"status", names.StatusField, string(operator)}):
		return []Problem{{
			What: "the schema of " + name + " would prune status." + names.StatusField + outcome, Warning: true,
			Fix: "declare it as a map of strings, which for controller-gen is the field Gopf status.Ledger `json:\"gopf,omitempty\"`" + orGuest,
		}}
	}
	return nil
}
