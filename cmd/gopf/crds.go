package main

import (
	"fmt"
	"os"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gopf-dev/gopf/internal/data/yamldoc"
)

// readCRDs reads files that each hold one or more CRDs and nothing else.
func readCRDs(files []string) ([]*apiextensionsv1.CustomResourceDefinition, error) {
	var all []*apiextensionsv1.CustomResourceDefinition
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("--crd: %w", err)
		}
		crds, err := decodeCRDs(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		all = append(all, crds...)
	}
	return all, nil
}

func decodeCRDs(data []byte) ([]*apiextensionsv1.CustomResourceDefinition, error) {
	want := apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition")
	objects, err := yamldoc.Objects(data)
	if err != nil {
		return nil, err
	}
	if len(objects) == 0 {
		return nil, fmt.Errorf("it holds no %s", want.Kind)
	}
	var crds []*apiextensionsv1.CustomResourceDefinition
	for _, obj := range objects {
		if obj.GroupVersionKind() != want {
			return nil, fmt.Errorf("%s %q (%s) is not a %s of %s; apply other objects with kubectl once the sandbox runs",
				obj.GetKind(), obj.GetName(), obj.GetAPIVersion(), want.Kind, want.GroupVersion())
		}
		crd := &apiextensionsv1.CustomResourceDefinition{}
		// Strict, or a misspelt field would silently be left out.
		if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(obj.Object, crd, true); err != nil {
			return nil, fmt.Errorf("CRD %s: %w", obj.GetName(), err)
		}
		crds = append(crds, crd)
	}
	return crds, nil
}
