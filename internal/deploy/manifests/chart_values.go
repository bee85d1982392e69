package manifests

import (
	"strings"
	"text/template"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

// values fills the outline of values.yaml with what the plain manifests would say.
func (c Chart) values(p Program, outline string) ([]byte, error) {
	d := deployment(p, c.Image)
	in := struct {
		RunFlags
		Replicas        *int32
		Pod             corev1.PodSpec
		Container       *corev1.Container
		Repository, Tag string
	}{RunFlags: c.RunFlags, Replicas: d.Spec.Replicas, Pod: d.Spec.Template.Spec, Container: operatorIn(d)}
	in.Repository, in.Tag = splitImage(in.Container.Image)
	parsed, err := template.New("").Funcs(template.FuncMap{"value": yamlEntry}).Parse(outline)
	if err != nil {
		return nil, err
	}
	var text strings.Builder
	err = parsed.Execute(&text, in)
	return []byte(text.String()), err
}

// yamlEntry writes a key, which is indented by depth, with its value or else with empty.
func yamlEntry(depth int, key string, value any, empty string) (string, error) {
	indent := strings.Repeat("  ", depth)
	if jsondoc.Text(value) == "null" {
		return indent + key + ": " + empty, nil
	}
	text, err := yaml.Marshal(jsondoc.Doc{key: value})
	return indent + strings.ReplaceAll(strings.TrimSuffix(string(text), "\n"), "\n", "\n"+indent), err
}

// splitImage leaves a digest in the tag, so that it cannot outlast a change of the tag.
func splitImage(image string) (repository, tag string) {
	name, _, _ := strings.Cut(image, "@")
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		return image[:colon], image[colon+1:]
	}
	return name, image[len(name):]
}
