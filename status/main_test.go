//go:build !quick

package status_test

import (
	"log"
	"reflect"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/deploy/crdschema"
	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
	"github.com/gopf-dev/gopf/internal/testenv/testcluster"
)

var cluster client.WithWatch

func TestMain(m *testing.M) {
	type Widget struct {
		metav1.ObjectMeta `json:"metadata"`
	}
	crd, err := crdschema.Build(crdschema.Kind{
		Group: "example.com", Kind: "Widget", Versions: []crdschema.Version{{Name: "v1", Type: reflect.TypeFor[Widget]()}},
	})
	if err != nil {
		log.Fatal(err)
	}
	options := sandbox.Options{NoControllerManager: true, CRDs: []*apiextensionsv1.CustomResourceDefinition{crd}}
	testcluster.Main(m, options, func(c *testcluster.Cluster) (err error) {
		cluster, err = client.NewWithWatch(c.Config, client.Options{})
		return err
	})
}
