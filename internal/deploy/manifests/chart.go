package manifests

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/deploy/permission"
)

// chartFiles are the same for every program. What differs is data that the templates
// read, so nothing that a user wrote is ever parsed as a template.
//
//go:embed all:chart
var chartFiles embed.FS

const chartTemplates = "templates"

// These stand, in that data, for what is known only when the chart is installed.
const (
	homeSlot     = "gopf-slot-release-namespace"
	servedSlot   = "gopf-slot-served"
	unservedSlot = "gopf-slot-unserved"
	selectorSlot = "gopf-slot-selector"
)

// Chart is the Helm chart of a program.
type Chart struct {
	Describe func(home string, flags RunFlags) (Program, error)
	// RunFlags and Image are the defaults of its values.
	RunFlags       RunFlags
	Image, Version string
}

// Write replaces an earlier chart's files in dir, and no others.
func (c Chart) Write(dir string) error {
	release, err := version.ParseSemantic(c.Version)
	if err != nil {
		return fmt.Errorf("%q is not a version for a chart: write it like 1.2.0 or 1.2.0-rc.1", c.Version)
	}
	p, err := c.Describe(homeSlot, RunFlags{Namespaces: []string{servedSlot, "!" + unservedSlot}, NamespaceSelector: selectorSlot})
	if err != nil {
		return err
	}
	name := Name(p.Name)
	files := map[string][]byte{}
	err = fs.WalkDir(chartFiles, "chart", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := chartFiles.ReadFile(path)
		// The names of templates are shared with every other chart of a release.
		files[strings.TrimPrefix(path, "chart/")] = []byte(strings.ReplaceAll(string(text), `"CHART.`, `"`+name+"."))
		return err
	})
	if err != nil {
		return err
	}
	var chartErr, dataErr, valuesErr error
	files["Chart.yaml"], chartErr = YAML(jsondoc.Doc{
		"apiVersion": "v2", "type": "application", "name": name, "description": "The operator " + p.Name,
		"version": release.String(), "appVersion": release.String(),
	})
	files["objects.yaml"], dataErr = c.data(p)
	files["values.yaml"], valuesErr = c.values(p, string(files["values.yaml"]))
	if err := errors.Join(chartErr, dataErr, valuesErr); err != nil {
		return err
	}
	return writeGenerated(dir, files, chartTemplates)
}

// data is what the templates start from.
func (c Chart) data(p Program) ([]byte, error) {
	data := jsondoc.Doc{
		"name": Name(p.Name), "labels": labels(p), "metricsTLS": p.MetricsTLS,
		"hasOwnNamespaces": len(p.Defaults.Namespaces) > 0, "hasOwnSelector": p.Defaults.NamespaceSelector != "",
		"rules": jsondoc.Doc{"named": c.rules(servedSlot), "all": c.rules("*")},
	}
	if _, err := c.Describe(homeSlot, RunFlags{Shard: true}); err != nil {
		data["cannotShard"] = err.Error()
	}
	for key, objects := range map[string][]client.Object{
		"crds": CRDs(p), "serviceAccounts": {serviceAccount(p)}, "deployments": {deployment(p, c.Image)}, "webhooks": webhookObjects(p),
	} {
		docs := make([]jsondoc.Doc, len(objects))
		for i, object := range objects {
			var err error
			if docs[i], err = withoutStatus(object); err != nil {
				return nil, err
			}
		}
		data[key] = docs
	}
	return YAML(data)
}

// rules are those that serving a namespace always takes, and those that each value adds.
func (c Chart) rules(served string) map[string]map[string][]rbacv1.PolicyRule {
	needs := func(flags RunFlags) []permission.Need {
		flags.Namespaces = []string{served}
		p, _ := c.Describe(homeSlot, flags) // only sharding can be refused, which the templates then do too
		return p.allNeeds()
	}
	always := needs(RunFlags{})
	added := func(flags RunFlags) map[string][]rbacv1.PolicyRule {
		return permission.Rules(slices.DeleteFunc(needs(flags), func(n permission.Need) bool { return slices.Contains(always, n) }))
	}
	return map[string]map[string][]rbacv1.PolicyRule{
		"always": permission.Rules(always), "shard": added(RunFlags{Shard: true}), "namespaceSelector": added(RunFlags{NamespaceSelector: selectorSlot}),
	}
}
