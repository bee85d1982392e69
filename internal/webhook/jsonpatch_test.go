package webhook

import (
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/testenv/growth"
	"github.com/gopf-dev/gopf/status"
)

func TestAJSONPatchMakesTheChangeAndGrowsWithTheObject(t *testing.T) {
	for name, shape := range growth.Shapes {
		patchOf := func(sent, wanted jsondoc.Doc) string {
			return jsondoc.Text(operations("", sent, status.Diff(sent, wanted)))
		}
		sent, wanted := shape(100, `{"kept":0,"gone":1,"a/~":1}`), jsondoc.Parse(shape(100, `{"kept":0,"a/~":false}`))
		patch, err := jsonpatch.DecodePatch([]byte(patchOf(jsondoc.Parse(sent), wanted)))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := patch.Apply([]byte(sent)); err != nil || !jsondoc.Equal(jsondoc.Parse(string(got)), wanted) {
			t.Errorf("%s: got %.200s, %v", name, got, err)
		}
		growth.Linear(t, name, 2000, func(size int) func() {
			sent, wanted := jsondoc.Parse(shape(size, "1")), jsondoc.Parse(shape(size, "2"))
			return func() { patchOf(sent, wanted) }
		})
	}
}
