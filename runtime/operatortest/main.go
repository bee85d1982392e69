package operatortest

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/gopf-dev/gopf/internal/data/yamldoc"
	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
	"github.com/gopf-dev/gopf/internal/testenv/testcluster"
	"github.com/gopf-dev/gopf/runtime"
)

// cluster is the control plane that a package's tests share.
type cluster struct {
	*testcluster.Cluster
	mapper meta.RESTMapper
	// accounts holds a func() (user string, err error) for each set of permissions.
	accounts sync.Map
}

// sharedCluster starts each of the two clusters when it is first asked for. Main sets it.
var sharedCluster = func(withWorkloads bool) (*cluster, error) {
	return nil, errors.New("there is no cluster: call operatortest.Main from TestMain")
}

// Main is a whole TestMain: it runs the tests and exits. The first test that needs
// a cluster starts etcd, kube-apiserver and the garbage collector on loopback, with
// the CRDs that the operator defines and those in the YAML files. newOperator may
// be nil.
func Main(m *testing.M, newOperator func() *runtime.Operator, crdFiles ...string) {
	clusters := map[bool]func() (*cluster, error){}
	var stops []func() error
	for _, withWorkloads := range []bool{false, true} {
		var started *testcluster.Cluster
		clusters[withWorkloads] = sync.OnceValues(func() (*cluster, error) {
			crds, err := collectCRDs(newOperator, crdFiles)
			if err != nil {
				return nil, err
			}
			if started, err = testcluster.Open(sandbox.Options{CRDs: crds, Workloads: withWorkloads}); err != nil {
				return nil, err
			}
			httpClient, err := rest.HTTPClientFor(started.Config)
			if err != nil {
				return nil, err
			}
			mapper, err := apiutil.NewDynamicRESTMapper(started.Config, httpClient)
			return &cluster{Cluster: started, mapper: mapper}, err
		})
		stops = append(stops, func() error {
			if started == nil {
				return nil
			}
			return started.Stop()
		})
	}
	sharedCluster = func(withWorkloads bool) (*cluster, error) { return clusters[withWorkloads]() }
	testcluster.Run(m, stops...)
}

func collectCRDs(newOperator func() *runtime.Operator, files []string) (crds []*apiextensionsv1.CustomResourceDefinition, err error) {
	if newOperator != nil {
		op := operator.Of(newOperator())
		if err := op.Validate(); err != nil {
			return nil, err
		}
		if crds, err = op.CRDs(); err != nil {
			return nil, err
		}
	}
	for _, file := range files {
		found, err := readCRDs(file)
		if err != nil {
			return nil, fmt.Errorf("read CRDs from %s: %w", file, err)
		}
		crds = append(crds, found...)
	}
	return crds, nil
}

// readCRDs passes over other kinds, so that a whole install manifest will do.
func readCRDs(file string) (crds []*apiextensionsv1.CustomResourceDefinition, err error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	objects, err := yamldoc.Objects(data)
	if err != nil {
		return nil, err
	}
	for _, object := range objects {
		if object.GroupVersionKind() != apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition") {
			continue
		}
		crd := &apiextensionsv1.CustomResourceDefinition{}
		if err := k8sruntime.DefaultUnstructuredConverter.FromUnstructured(object.Object, crd); err != nil {
			return nil, fmt.Errorf("%s: %w", object.GetName(), err)
		}
		crds = append(crds, crd)
	}
	if len(crds) == 0 {
		return nil, errors.New("it holds no apiextensions.k8s.io/v1 CustomResourceDefinition")
	}
	return crds, nil
}
