package cache

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
)

const many = 4 * object.PackFrom

func version(t *testing.T, i, resourceVersion int, result string) *object.Object {
	t.Helper()
	o, err := object.Parser{}.Parse(fmt.Sprintf(`{"kind":"Thing","metadata":{"name":"o%d","resourceVersion":"%d","uid":"u%[1]d"},"spec":%[3]q,"status":{"result":%q}}`,
		i, resourceVersion, strings.Repeat("z", 500), result))
	if err != nil {
		t.Fatal(err)
	}
	return o
}

// written is a large cache in which each object has had a write that the watch has yet to bring.
func written(t *testing.T) *Cache[struct{}] {
	t.Helper()
	c := New[struct{}](Options{
		Kind: plan.KindOf("op.example.com", &registry.Kind{Handlers: []*registry.Handler{{}}}), Objects: prometheus.NewGauge(prometheus.GaugeOpts{}),
		Enqueue: func(types.NamespacedName, Priority) {}, Handles: func(*object.Object) bool { return true },
		IsClosed: func(types.UID) bool { return false }, Serves: func(string) bool { return true },
	})
	c.Activate()
	for i := range many {
		c.Event(t.Context(), watch.Added, version(t, i, 1, ""))
	}
	for i := range many {
		guess := version(t, i, 2, "sent")
		guess.Guess = object.GuessedStatus
		v := c.Begin(guess.Key())
		v.ExpectGuess(v.Take(nil)[0].(plan.Seen).Object)
		v.End(plan.Rest{Object: v.Fetched(guess)})
	}
	return c
}

func checkPacked(t *testing.T, c *Cache[struct{}]) {
	t.Helper()
	unpacked := 0
	for _, e := range c.entries {
		if slices.ContainsFunc([]*object.Object{e.object, e.visited, c.guesses[e].guess}, func(o *object.Object) bool { return o != nil && !o.IsPacked() }) {
			unpacked++
		}
	}
	if unpacked >= packBatch {
		t.Errorf("%d of %d objects have a version that is not packed", unpacked, len(c.entries))
	}
}

func TestGuessesArePackedAndStillCheckedWhenTheWatchIsBehind(t *testing.T) {
	c := written(t)
	checkPacked(t, c)
	for i := range many {
		stored := version(t, i, 2, []string{"sent", "altered"}[i%2])
		c.Event(t.Context(), watch.Modified, stored)
		news := c.Begin(stored.Key()).Take(nil)
		wrong, told := news[len(news)-1].(plan.Misguessed)
		if told != (i%2 == 1) || told && wrong.Guess.Status()["result"] != "sent" {
			t.Fatalf("the status %v brings the news %v", stored.Status(), news)
		}
	}
}

func TestBothVersionsArePackedWhenTheWorkersAreBehind(t *testing.T) {
	c := written(t)
	for i := range many {
		v := c.Begin(version(t, i, 2, "").Key())
		visited := v.Take(nil)[0].(plan.Seen).Object
		c.Event(t.Context(), watch.Modified, version(t, i, 3, "edited"))
		v.End(plan.Rest{Object: visited})
	}
	checkPacked(t, c)
	seen := c.Begin(version(t, 0, 3, "").Key()).Take(nil)[0].(plan.Seen)
	if got := fmt.Sprint(seen.Previous.Status(), seen.Object.Status()); got != "map[result:sent] map[result:edited]" {
		t.Errorf("the next visit sees %s", got)
	}
}
