package crdschema_test

import (
	"context"
	"errors"
	"log"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
)

var (
	config  *rest.Config
	cluster client.Client
)

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		log.Fatal(err)
	}
}

func run(m *testing.M) error {
	ctrllog.SetLogger(logr.Discard())
	box, err := sandbox.Start(context.Background(), sandbox.Options{NoControllerManager: true})
	if err != nil {
		return err
	}
	config = box.Config
	if cluster, err = client.New(config, client.Options{}); err == nil {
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
