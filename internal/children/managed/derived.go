package managed

import (
	"slices"
	"strings"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

// derivations are the fields of built-in kinds that follow from a sibling. The server
// fills them in only where they are absent, so they outlive the value that they came
// from. No schema tells of them, and the result is often valid.
var derivations = []struct {
	source, field string
	// of gives the field's default for a value of the source. It is nil if the field
	// belongs to that value alone.
	of func(source any) any
}{
	{"image", "imagePullPolicy", pullPolicyOf},
	{"reference", "pullPolicy", pullPolicyOf},
	{"egress", "policyTypes", policyTypesOf},
	{"type", "rollingUpdate", nil},
	{"type", "externalName", nil},
}

func pullPolicyOf(image any) any {
	text, _ := image.(string)
	name, _, pinned := strings.Cut(text, "@")
	if _, tag, tagged := strings.Cut(name[strings.LastIndex(name, "/")+1:], ":"); tag == "latest" || !tagged && !pinned {
		return "Always"
	}
	return "IfNotPresent"
}

func policyTypesOf(egress any) any {
	if rules, _ := egress.([]any); len(rules) > 0 {
		return []any{"Ingress", "Egress"}
	}
	return []any{"Ingress"}
}

// Derived finds the fields of a built-in kind that the server made from a value which
// a manifest changes or drops. Removed, they are made anew.
func (o *Object) Derived(manifest jsondoc.Doc) (derived []*Field) {
	visit := func(n node) bool {
		if _, isObject := n.stored.(jsondoc.Doc); isObject && (n.declared != nil || n.isOurs()) {
			for _, stale := range append(n.staleDefaults(), n.staleAccount()...) {
				if stale.stored != nil && stale.declared == nil && !o.isAppliedByOthers(stale) {
					derived = append(derived, stale.Field)
				}
			}
		}
		return n.declared != nil && !n.isReplacedWhole() && n.step != "metadata"
	}
	// Elsewhere, as in a ConfigMap, the keys are the user's and mean nothing to the server.
	o.root(manifest).field("spec").walk(visit)
	o.root(manifest).field("template").walk(visit)
	return derived
}

func (n node) staleDefaults() (stale []node) {
	for _, d := range derivations {
		source, field := n.field(d.source), n.field(d.field)
		if field.stored == nil || d.of != nil && (!jsondoc.Equal(field.stored, d.of(source.stored)) || jsondoc.Equal(field.stored, d.of(source.declared))) {
			continue
		}
		changes := source.declared == nil && source.isOurs() || source.declared != nil && !jsondoc.Equal(source.declared, source.stored)
		// Whoever changed the source is also recorded for the defaults that followed.
		chosen := slices.ContainsFunc(field.others(), func(i int) bool { return source.sets[i] == nil })
		if changes && !chosen && !field.isOurs() {
			stale = append(stale, field)
		}
	}
	return stale
}

// staleAccount is for a Pod's two names for its ServiceAccount. The server copies each
// to the other, so that one that is dropped comes back.
func (n node) staleAccount() []node {
	name, alias := n.field("serviceAccountName"), n.field("serviceAccount")
	claimed := name.declared != nil || alias.declared != nil || name.isOurs() || alias.isOurs()
	if text, _ := name.declared.(string); !claimed || text != "" || alias.declared == name.stored {
		return nil
	}
	return []node{name, alias}
}
