package shell

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// Namespaces and objects have a watch each, so their news can come in any order.
func TestEventsDoNotDependOnTheOrderOfWatches(t *testing.T) {
	t.Parallel()
	namespace := &unstructured.Unstructured{}
	namespace.SetName("n")
	for _, order := range []string{"NOon", "NOno", "ONon", "ONno"} { // a capital is a creation
		watched := &source{binding: binding{queue: "q"}, events: []string{added, deleted}, selector: selector{namespaceLabels: labels.Everything()}}
		v, q := newView(watched), newQueue("q")
		v.phase = flowing
		s := &session{views: map[*source]*view{watched: v}, queues: map[string]*queue{"q": q}, namespaces: map[string]labels.Set{}}
		for _, step := range order {
			if step == 'N' || step == 'n' {
				s.noteNamespace(namespace, step == 'n')
			} else {
				s.update(v, item{key: types.NamespacedName{Namespace: "n", Name: "o"}}, step == 'o')
			}
		}
		var got []string
		for _, waiting := range q.tasks {
			got = append(got, waiting.watchEvent)
		}
		if !slices.Equal(got, watched.events) {
			t.Errorf("%s: got %q", order, got)
		}
	}
}
