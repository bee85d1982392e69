// Package webhook answers the API server's admission and conversion requests, and
// keeps the cluster's record of where to send them.
package webhook

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gopf-dev/gopf/internal/kube/watcher"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
)

// Catalog is an operator's webhooks.
type Catalog struct {
	Operator names.Operator
	Registry *registry.Registry
	// Scope has the namespaces whose requests are reviewed.
	Scope watcher.Scope
	// NamespaceSelector narrows them, unless it is nil.
	NamespaceSelector labels.Selector
	// Plural names a kind's resource without asking a cluster, and may be wrong.
	Plural func(schema.GroupVersionKind) string

	// served holds the plurals that the cluster has given. It is nil if none is asked.
	served map[schema.GroupKind]string
}

func (c Catalog) plural(kind schema.GroupVersionKind) string {
	return cmp.Or(c.served[kind.GroupKind()], c.Plural(kind))
}

// hook is an admission handler under the name that the API server knows it by.
type hook struct {
	*registry.Reviewer
	kind *registry.Kind
	name string
}

func (h hook) path() string { return "/" + h.Cause.String() + "/" + h.name }

func (c Catalog) conversionPath() string { return "/convert/" + string(c.Operator) }

func (c Catalog) hooks() (hooks []hook) {
	uses := map[string]int{}
	for _, kind := range c.Registry.Kinds {
		for _, reviewer := range kind.Webhooks.Reviewers {
			name := label(reviewer.ID, 63) + "." + label(kind.GVK.Kind, 63)
			if uses[name]++; uses[name] > 1 {
				name += fmt.Sprintf(".%d", uses[name])
			}
			hooks = append(hooks, hook{reviewer, kind, name + "." + string(c.Operator)})
		}
	}
	return hooks
}

// crdNames gives the name of each converted kind's CRD.
func (c Catalog) crdNames() (crds []string) {
	for _, kind := range c.Registry.Converted() {
		crds = append(crds, c.plural(kind.WithVersion(""))+"."+kind.Group)
	}
	for _, raw := range c.Registry.RawConversions {
		crds = append(crds, raw.CRD)
	}
	return crds
}

var notInLabel = regexp.MustCompile(`[^a-z0-9]+`)

// label makes a DNS label of at most limit characters that starts with a letter.
func label(text string, limit int) string {
	text = strings.Trim(notInLabel.ReplaceAllString(strings.ToLower(text), "-"), "-")
	if text == "" || text[0] < 'a' {
		text = "x" + text
	}
	return strings.TrimRight(text[:min(len(text), limit)], "-")
}
