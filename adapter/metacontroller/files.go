package metacontroller

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/adapt"
)

const (
	group         = "metacontroller.k8s.io"
	compositeKind = "CompositeController"
	decoratorKind = "DecoratorController"
)

// manifest is one controller, as its file has it.
type manifest struct {
	kind, name string
	labels     labels.Set
	text       json.RawMessage
	section    adapt.Section
}

// contents is what matters in the files.
type contents struct {
	manifests []manifest
	crds      []apiextensionsv1.CustomResourceDefinition
}

func readFiles(paths []string) (*contents, error) {
	found := &contents{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if err := found.read(path, data); err != nil {
			return nil, err
		}
	}
	if len(found.manifests) == 0 {
		return nil, fmt.Errorf("there is no %s or %s in %q: name the file that has one", compositeKind, decoratorKind, paths)
	}
	return found, nil
}

func (c *contents) read(path string, data []byte) error {
	if _, err := handler.ParseYAML(data); err != nil { // it refuses what is no object
		return fmt.Errorf("%s: %w", path, err)
	}
	documents, err := adapt.Documents(path, data)
	return errors.Join(err, c.readObjects(documents))
}

func (c *contents) readObjects(sections []adapt.Section) error {
	var problems []error
	for _, section := range sections {
		o := &object{}
		o.Object, _ = section.Value.(fields)
		text, err := json.Marshal(o.Object)
		switch kind := o.GroupVersionKind(); {
		case strings.HasSuffix(kind.Kind, "List"):
			problems = append(problems, c.readObjects(section.Field("items").Items()))
		case kind == apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"):
			c.crds = append(c.crds, apiextensionsv1.CustomResourceDefinition{})
			if json.Unmarshal(text, &c.crds[len(c.crds)-1]) != nil {
				_, err = adapt.Decode[apiextensionsv1.CustomResourceDefinition](o.Object) // it names the key
			}
		case kind.Group == group || isController(kind):
			err = c.add(kind, manifest{kind.Kind, o.GetName(), o.GetLabels(), text, section})
		}
		problems = append(problems, section.Locate(err))
	}
	return errors.Join(problems...)
}

func isController(kind schema.GroupVersionKind) bool {
	return kind.Kind == compositeKind || kind.Kind == decoratorKind
}

func (c *contents) add(kind schema.GroupVersionKind, m manifest) error {
	earlier := slices.IndexFunc(c.manifests, func(other manifest) bool { return other.kind == m.kind && other.name == m.name })
	switch {
	case !isController(kind) || kind.Group != group || kind.Version != "v1alpha1":
		return fmt.Errorf("%s in %s is not supported: give a %s or %s in %s/v1alpha1", kind.Kind, kind.GroupVersion(), compositeKind, decoratorKind, group)
	case m.name == "":
		return errors.New("a controller has no metadata.name: give it one")
	case earlier >= 0:
		return fmt.Errorf("%s %s is also in %s: keep one", m.kind, m.name, c.manifests[earlier].section.Place())
	}
	c.manifests = append(c.manifests, m)
	return nil
}
