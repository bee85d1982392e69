package manifests

import (
	"errors"
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/deploy/permission"
	"github.com/gopf-dev/gopf/internal/kube/watcher"
)

// BundleHome stands for the namespace that OLM installs into. No real one has this name.
const BundleHome = "<home>"

// WriteBundle writes the bundle, for the Operator Lifecycle Manager, of a program whose
// home is BundleHome. It replaces an earlier bundle's files in dir, and no others.
func WriteBundle(dir string, p Program, image, release string) error {
	files, err := bundle(p, image, release)
	if err != nil {
		return err
	}
	// OLM would refuse the CRDs of kinds that are no longer defined.
	return writeGenerated(dir, files, "manifests")
}

// bundle returns the files by their paths.
func bundle(p Program, image, release string) (map[string][]byte, error) {
	name := Name(p.Name)
	semantic, err := version.ParseSemantic(release)
	if err != nil || len(validation.IsDNS1123Subdomain("v"+semantic.String())) > 0 {
		return nil, fmt.Errorf("%q is not a version for a bundle: write it like 1.2.0 or 1.2.0-rc.1", release)
	}
	if full := name + ".v" + semantic.String(); len(full) > validation.LabelValueMaxLength {
		return nil, fmt.Errorf("the bundle's name %s is longer than 63 characters: shorten the version or the operator's name", full)
	}
	scope, _ := watcher.ParseScope(p.RunFlags.Namespaces) // validated
	if _, fixed := scope.Names(); fixed {
		return nil, errors.New(`a bundle cannot grant permissions in named namespaces: serve them by a pattern, or all with --serve "*"`)
	}
	annotations := map[string]string{}
	dockerfile := "FROM scratch\n"
	for _, pair := range [][2]string{
		{"mediatype", "registry+v1"}, {"manifests", "manifests/"}, {"metadata", "metadata/"},
		{"package", name}, {"channels", "stable"}, {"channel.default", "stable"},
	} {
		key := "operators.operatorframework.io.bundle." + pair[0] + ".v1"
		annotations[key] = pair[1]
		dockerfile += "LABEL " + key + "=" + pair[1] + "\n"
	}
	files := map[string][]byte{"bundle.Dockerfile": []byte(dockerfile + "COPY manifests /manifests/\nCOPY metadata /metadata/\n")}
	documents := map[string]any{
		"metadata/annotations.yaml":                         jsondoc.Doc{"annotations": annotations},
		"manifests/" + name + ".clusterserviceversion.yaml": serviceVersion(p, image, semantic.String()),
	}
	for _, crd := range p.CRDs {
		documents["manifests/"+crd.Name+".crd.yaml"] = crd
	}
	if p.hasWebhooks() {
		documents["manifests/"+name+".poddisruptionbudget.yaml"] = disruptionBudget(p, "")
	}
	for path, document := range documents {
		if files[path], err = YAML(document); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// serviceVersion is the ClusterServiceVersion. It is a plain document, since its Go
// type would bring operator-framework's dependencies into every operator.
func serviceVersion(p Program, image, release string) jsondoc.Doc {
	name, d := Name(p.Name), olmDeployment(p, image)
	// OLM issues the certificates and keeps the webhook configurations itself.
	rules := permission.Rules(p.Needs)
	// Events about cluster-scoped objects go to "default", where a bundle can put no Role.
	rules[metav1.NamespaceAll] = append(rules[metav1.NamespaceAll], rules[metav1.NamespaceDefault]...)
	granted := func(rules []rbacv1.PolicyRule) []jsondoc.Doc {
		return []jsondoc.Doc{{"serviceAccountName": name, "rules": append([]rbacv1.PolicyRule{}, rules...)}}
	}
	var modes []jsondoc.Doc
	for _, mode := range []string{"OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"} {
		modes = append(modes, jsondoc.Doc{"type": mode, "supported": mode == "AllNamespaces"})
	}
	return jsondoc.Doc{
		"apiVersion": "operators.coreos.com/v1alpha1", "kind": "ClusterServiceVersion",
		"metadata": metav1.ObjectMeta{Name: name + ".v" + release, Annotations: map[string]string{"containerImage": image}},
		"spec": jsondoc.Doc{
			"displayName": p.Name, "version": release, "installModes": modes,
			"relatedImages":             []jsondoc.Doc{{"name": "operator", "image": image}},
			"customresourcedefinitions": jsondoc.Doc{"owned": ownedVersions(p.CRDs)},
			"webhookdefinitions":        webhookDefinitions(p),
			"install": jsondoc.Doc{"strategy": "deployment", "spec": jsondoc.Doc{
				"clusterPermissions": granted(rules[metav1.NamespaceAll]), "permissions": granted(rules[BundleHome]),
				"deployments": []jsondoc.Doc{{"name": name, "label": d.Labels, "spec": d.Spec}},
			}},
		},
	}
}

func ownedVersions(crds []*apiextensionsv1.CustomResourceDefinition) []jsondoc.Doc {
	owned := []jsondoc.Doc{}
	for _, crd := range crds {
		for _, v := range crd.Spec.Versions {
			entry := jsondoc.Doc{"name": crd.Name, "version": v.Name, "kind": crd.Spec.Names.Kind, "displayName": crd.Spec.Names.Kind}
			if description := v.Schema.OpenAPIV3Schema.Description; description != "" {
				entry["description"] = description
			}
			owned = append(owned, entry)
		}
	}
	return owned
}
