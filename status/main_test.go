package status_test

import (
	"context"
	"errors"
	"log"
	"reflect"
	"testing"

	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/gopf-dev/gopf/internal/deploy/crdschema"
	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
)

var cluster client.WithWatch

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		log.Fatal(err)
	}
}

func run(m *testing.M) error {
	ctrllog.SetLogger(logr.Discard())
	type Widget struct {
		metav1.ObjectMeta `json:"metadata"`
	}
	crd, err := crdschema.Build(crdschema.Kind{
		Group: "example.com", Kind: "Widget", Versions: []crdschema.Version{{Name: "v1", Type: reflect.TypeFor[Widget]()}},
	})
	if err != nil {
		return err
	}
	box, err := sandbox.Start(context.Background(), sandbox.Options{NoControllerManager: true, CRDs: []*apiextensionsv1.CustomResourceDefinition{crd}})
	if err != nil {
		return err
	}
	if cluster, err = client.NewWithWatch(box.Config, client.Options{}); err == nil {
		m.Run()
	}
	return errors.Join(err, box.Stop())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
