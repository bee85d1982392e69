package metacontroller

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/gopf-dev/gopf/runtime"
)

const discoveryTimeout = 30 * time.Second

// kinds finds the kind that a rule's plural stands for.
type kinds struct {
	op      *runtime.Operator
	crds    []apiextensionsv1.CustomResourceDefinition
	cluster func() (meta.RESTMapper, error)
}

func newKinds(op *runtime.Operator, crds []apiextensionsv1.CustomResourceDefinition, find func() (*rest.Config, error)) *kinds {
	return &kinds{op, crds, sync.OnceValues(func() (meta.RESTMapper, error) {
		if find == nil {
			return nil, errors.New("it is not built in, and no cluster is asked")
		}
		config, err := find()
		if err != nil {
			return nil, err
		}
		config = rest.CopyConfig(config)
		config.Timeout = discoveryTimeout
		httpClient, err := rest.HTTPClientFor(config)
		if err != nil {
			return nil, err
		}
		return apiutil.NewDynamicRESTMapper(config, httpClient)
	})}
}

func (r rule) parse() (schema.GroupVersionResource, error) {
	version, err := schema.ParseGroupVersion(r.APIVersion)
	if err != nil || version.Version == "" || r.Resource == "" {
		return schema.GroupVersionResource{}, fmt.Errorf("apiVersion %q and resource %q name no resource: write them like apps/v1 and deployments", r.APIVersion, r.Resource)
	}
	return version.WithResource(r.Resource), nil
}

// find also tells the operator the plural and scope of a kind that is not built in.
func (k *kinds) find(r rule) (schema.GroupVersionKind, error) {
	resource, err := r.parse()
	if err != nil {
		return schema.GroupVersionKind{}, err
	}
	if kind, found := builtIn(resource); found {
		return kind, nil
	}
	kind, namespaced, err := k.custom(resource)
	if err != nil {
		return kind, fmt.Errorf("the kind of %s in %s is unknown (%w): check the plural and the version, and install its CRD or add the CRD's file", r.Resource, r.APIVersion, err)
	}
	describe := runtime.WithClusterResource
	if namespaced {
		describe = runtime.WithResource
	}
	k.op.Configure(describe(r.APIVersion, kind.Kind, r.Resource))
	return kind, nil
}

func builtIn(resource schema.GroupVersionResource) (schema.GroupVersionKind, bool) {
	if resource == apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions") {
		return resource.GroupVersion().WithKind("CustomResourceDefinition"), true
	}
	for name, goType := range scheme.Scheme.KnownTypes(resource.GroupVersion()) {
		kind := resource.GroupVersion().WithKind(name)
		_, isObject := goType.FieldByName("ObjectMeta")
		if plural, _ := meta.UnsafeGuessKindToResource(kind); isObject && plural == resource {
			return kind, true
		}
	}
	return schema.GroupVersionKind{}, false
}

func (k *kinds) custom(resource schema.GroupVersionResource) (kind schema.GroupVersionKind, namespaced bool, err error) {
	for _, crd := range k.crds {
		hasVersion := slices.ContainsFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Name == resource.Version })
		if hasVersion && crd.Spec.Group == resource.Group && crd.Spec.Names.Plural == resource.Resource {
			return resource.GroupVersion().WithKind(crd.Spec.Names.Kind), crd.Spec.Scope != apiextensionsv1.ClusterScoped, nil
		}
	}
	mapper, err := k.cluster()
	if err != nil {
		return kind, false, err
	}
	return discover(mapper, resource)
}

func discover(mapper meta.RESTMapper, resource schema.GroupVersionResource) (kind schema.GroupVersionKind, namespaced bool, err error) {
	if kind, err = mapper.KindFor(resource); err != nil {
		return kind, false, err
	}
	mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return kind, false, err
	}
	// A mapper also takes singulars, and reads the core group as any group.
	if mapping.Resource != resource {
		return kind, false, fmt.Errorf("the cluster has %s in %s", mapping.Resource.Resource, kind.GroupVersion())
	}
	return kind, mapping.Scope.Name() == meta.RESTScopeNameNamespace, nil
}

// keyOf is a kind's key in a request, such as "Deployment.apps/v1".
func keyOf(kind schema.GroupVersionKind) string {
	return kind.Kind + "." + kind.GroupVersion().String()
}
