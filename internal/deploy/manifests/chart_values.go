package manifests

import (
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

// values fills the outline of values.yaml with what the plain manifests would say.
// With text/template, every operator would link all methods of all its types.
func (c Chart) values(p Program, outline string) ([]byte, error) {
	d := deployment(p, c.Image)
	pod, container := d.Spec.Template.Spec, operatorIn(d)
	repository, tag := splitImage(container.Image)
	values := jsondoc.Doc{
		"namespaces": c.RunFlags.Namespaces, "namespaceSelector": c.RunFlags.NamespaceSelector, "shard": c.RunFlags.Shard,
		"replicas": d.Spec.Replicas, "repository": repository, "tag": tag,
		"pullPolicy": container.ImagePullPolicy, "imagePullSecrets": pod.ImagePullSecrets,
		"resources": container.Resources, "securityContext": container.SecurityContext, "podSecurityContext": pod.SecurityContext,
		"nodeSelector": pod.NodeSelector, "tolerations": pod.Tolerations, "affinity": pod.Affinity,
		"topologySpreadConstraints": pod.TopologySpreadConstraints, "priorityClassName": pod.PriorityClassName,
	}
	var filled strings.Builder
	for line := range strings.Lines(outline) {
		indentedKey, _, _ := strings.Cut(line, ":")
		key := strings.TrimLeft(indentedKey, " ")
		if jsondoc.Text(values[key]) == "null" {
			filled.WriteString(line)
			continue
		}
		entry, err := yaml.Marshal(jsondoc.Doc{key: values[key]})
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(string(entry)) {
			filled.WriteString(strings.TrimSuffix(indentedKey, key) + line)
		}
	}
	return []byte(filled.String()), nil
}

// splitImage leaves a digest in the tag, so that it cannot outlast a change of the tag.
func splitImage(image string) (repository, tag string) {
	name, _, _ := strings.Cut(image, "@")
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		return image[:colon], image[colon+1:]
	}
	return name, image[len(name):]
}
