package operator

import (
	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/engine"
	"github.com/gopf-dev/gopf/internal/registry/edit"
)

// IdleEngine is for a command that calls handlers itself. The engine is not to be started:
// it has their client, and reads for Kind.Get.
func (o *Operator) IdleEngine(config *rest.Config) (*engine.Engine, error) {
	types, err := o.NewScheme()
	if err != nil {
		return nil, err
	}
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	silent := funcr.New(func(_, _ string) {}, funcr.Options{}) // the client takes logr.Discard for none given
	direct, err := client.NewWithWatch(config, client.Options{HTTPClient: httpClient, Scheme: types, FieldOwner: string(o.Name), Log: silent})
	if err != nil {
		return nil, err
	}
	return engine.New(engine.Options{
		Name: o.Name, Registry: o.Registry, Config: config, HTTPClient: httpClient, Client: edit.Client(direct), Log: logr.Discard(), Now: o.Now,
	})
}
