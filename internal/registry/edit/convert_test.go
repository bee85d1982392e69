package edit_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/registry/edit"
)

// newStage is stage in another version.
type newStage struct {
	Name    string             `json:"name"`
	Image   string             `json:"image,omitempty"`
	Note    string             `json:"note,omitempty"`
	Enabled bool               `json:"enabled,omitempty"`
	Count   int64              `json:"count,omitempty"`
	Timeout *metav1.Duration   `json:"timeout,omitempty"`
	CPU     *resource.Quantity `json:"cpu,omitempty"`
	At      *metav1.Time       `json:"at,omitempty"`
	Steps   []newStage         `json:"steps,omitempty"`
}

func upgraded(s stage) newStage {
	to := newStage{s.Name, s.Image, s.Note, s.Enabled, int64(s.Count), s.Timeout, s.CPU, s.At, nil}
	for _, step := range s.Steps {
		to.Steps = append(to.Steps, upgraded(step))
	}
	return to
}

func converted[A, B any](stored jsondoc.Doc, to *registry.Codec, fn func(*A, *B)) (jsondoc.Doc, error) {
	return edit.Convert(&registry.Conversion{
		From: &registry.Scope{Codec: registry.CodecFor[A]()}, To: &registry.Scope{Codec: to, Kind: &registry.Kind{}},
		Func: func(from, to any) error {
			fn(from.(*A), to.(*B))
			return nil
		},
	}, stored)
}

func TestAConversionKeepsWhatItOnlyCarries(t *testing.T) {
	type task struct {
		ID     string `json:"id"`
		Active bool   `json:"active,omitempty"`
	}
	type newSpec struct {
		Enabled  *bool            `json:"enabled"`
		Active   bool             `json:"active,omitempty"`
		Added    bool             `json:"added,omitempty"`
		Replicas int              `json:"replicas,omitempty"`
		Class    string           `json:"class,omitempty"`
		Deadline *metav1.Duration `json:"deadline,omitempty"`
		Steps    []task           `json:"steps,omitempty"`
		Finished []stage          `json:"finished,omitempty"`
	}
	const schema = `{properties: {active: {default: true}, added: {default: true}, replicas: {default: 1}, class: {default: a},
		steps: {items: {properties: {active: {default: true}}}}}}`
	for name, row := range map[string]struct {
		stored string
		fn     func(from *spec, to *newSpec)
		want   string
	}{
		"to a pointer":  {"enabled: false", func(from *spec, to *newSpec) { to.Enabled = &from.Enabled }, "enabled: false"},
		"not carried":   {"{enabled: false, count: 0, x: 0, z: null}", func(*spec, *newSpec) {}, "{x: 0, z: null}"},
		"renamed false": {"enabled: false", func(from *spec, to *newSpec) { to.Active = from.Enabled }, "active: false"},
		"negated":       {"enabled: true", func(from *spec, to *newSpec) { to.Active = !from.Enabled }, "active: false"},
		"never set":     {"name: a", func(from *spec, to *newSpec) { to.Active, to.Replicas = from.Enabled, from.Count }, "{}"},
		"renamed zeros": {`{count: 0, image: ""}`, func(from *spec, to *newSpec) { to.Replicas, to.Class = 2*from.Count, from.Image }, `{replicas: 0, class: ""}`},
		"a function that panics on the variation": {"count: 0", func(from *spec, to *newSpec) { to.Replicas = []int{0}[from.Count] }, "{}"},
		"renamed duration":                        {"timeout: 1h", func(from *spec, to *newSpec) { to.Deadline = from.Timeout }, "deadline: 1h"},
		"renamed list": {"done: [{name: a, enabled: false, cpu: '0.5', x: 1}]", func(from *spec, to *newSpec) { to.Finished = from.Done },
			"finished: [{name: a, enabled: false, cpu: '0.5', x: 1}]"},
		"items of another type": {"steps: [{name: a, enabled: false, x: 1}, {name: b, enabled: true, x: 2}]", func(from *spec, to *newSpec) {
			for _, step := range from.Steps {
				to.Steps = append(to.Steps, task{step.Name, step.Enabled})
			}
		}, "steps: [{id: a, active: false, x: 1}, {id: b, active: true, x: 2}]"},
	} {
		t.Run(name, func(t *testing.T) {
			stored := jsondoc.Doc{"metadata": jsondoc.Doc{"name": "o"}, "spec": doc(t, row.stored)}
			got, err := converted(stored, codec[withSpec[newSpec]](t, schema), func(from *withSpec[spec], to *withSpec[newSpec]) { row.fn(&from.Spec, &to.Spec) })
			if want := doc(t, row.want); err != nil || !jsondoc.Equal(got["spec"], want) {
				t.Errorf("got  %s, %v\nwant %s", jsondoc.Text(got["spec"]), err, jsondoc.Text(want))
			}
		})
	}
}
