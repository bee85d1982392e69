// Daemon is an operator with a goroutine for each Gauge, which keeps count of the
// Gauges in its group through an index. Run it with: go run . --install-crds
package main

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
)

// Gauge reports on a group.
type Gauge struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Group string `json:"group"`
	} `json:"spec"`
}

func (g *Gauge) groupKey() string { return g.Namespace + "/" + g.Spec.Group }

func main() { newOperator().Main() }

func newOperator() *runtime.Operator {
	op := runtime.New("gauges.example.com")
	gauges := handler.For[Gauge](op, "example.com/v1", "Gauge", handler.DefineCRD())
	members := handler.NewIndex(gauges, func(g *Gauge) map[string]string {
		return map[string]string{g.groupKey(): g.Name}
	})
	gauges.Daemon("reading", func(ctx context.Context, r *handler.Request[Gauge]) (any, error) {
		for {
			gauge, err := r.Latest()
			if err != nil {
				return nil, err
			}
			r.SetResult(map[string]any{"group": gauge.Spec.Group, "members": len(members.Get(gauge.groupKey()))})
			if err := r.Save(ctx); err != nil { // no write unless the result has changed
				return nil, err
			}
			select {
			case <-ctx.Done():
				return nil, nil
			case <-time.After(500 * time.Millisecond):
			}
		}
	})
	return op
}
