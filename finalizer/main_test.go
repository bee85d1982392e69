package finalizer_test

import (
	"context"
	"errors"
	"log"
	"testing"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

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
	box, err := sandbox.Start(context.Background(), sandbox.Options{NoControllerManager: true})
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
