package metacontroller

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gopf-dev/gopf/handler"
)

const (
	group         = "metacontroller.k8s.io"
	compositeKind = "CompositeController"
	decoratorKind = "DecoratorController"
)

// manifest is one controller, as its file has it.
type manifest struct {
	file, kind, name string
	text             json.RawMessage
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
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	if len(found.manifests) == 0 {
		return nil, fmt.Errorf("there is no %s or %s in %q: name the file that has one", compositeKind, decoratorKind, paths)
	}
	return found, nil
}

func (c *contents) read(path string, data []byte) error {
	objects, err := handler.ParseYAML(data)
	if err != nil {
		return err
	}
	for _, object := range objects {
		text, err := json.Marshal(object)
		if err != nil {
			return err
		}
		switch kind := object.GetObjectKind().GroupVersionKind(); {
		case kind == apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"):
			c.crds = append(c.crds, apiextensionsv1.CustomResourceDefinition{})
			err = json.Unmarshal(text, &c.crds[len(c.crds)-1])
		case kind.Group == group || isController(kind):
			err = c.add(kind, manifest{path, kind.Kind, object.GetName(), text})
		}
		if err != nil {
			return err
		}
	}
	return nil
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
		return fmt.Errorf("%s %s is also in %s: keep one", m.kind, m.name, c.manifests[earlier].file)
	}
	c.manifests = append(c.manifests, m)
	return nil
}
