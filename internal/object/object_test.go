package object

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gopf-dev/gopf/internal/jsondoc"
)

var parser = Parser{Operator: "op.example.com", Kind: schema.GroupVersionKind{Version: "v1", Kind: "Thing"}}

func parse(t *testing.T, text string) *Object {
	t.Helper()
	o, err := parser.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func TestParseDropsManagedFieldsAndNamesTheKind(t *testing.T) {
	const want = `{"apiVersion":"v1","kind":"Thing","metadata":{"name":"a","uid":"u"},"spec":{"managedFields":1}}`
	for _, metadata := range []string{
		`"managedFields":[{"x":"}"}],"name":"a","uid":"u"`, `"name":"a","managedFields":[],"uid":"u"`, `"name":"a","uid":"u","managedFields":[]`,
	} {
		if got := parse(t, `{"metadata":{`+metadata+`},"spec":{"managedFields":1}}`+"\n").JSON(); got != want {
			t.Errorf("got %s", got)
		}
	}
	if _, err := parser.Parse(`<html>`); err == nil {
		t.Error("text that is no object was accepted")
	}
}

func TestEssence(t *testing.T) {
	o := parse(t, `{"apiVersion":"v1","data":{"a":"b"},"kind":"Thing","metadata":{"annotations":{"note":"x","deployment.kubernetes.io/revision":"3",
		"w.example.com/kopf-managed":"yes","w.example.com/resize":"{\"started\":1}","w.example.com/mine":"y"},
		"labels":{"any.example.com/gopf-held":"true"},"finalizers":["f"]},"status":{"a":1}}`)
	if got, want := o.Essence(), `{"metadata":{"annotations":{"note":"x","w.example.com/mine":"y"}},"data":{"a":"b"}}`; got != want {
		t.Errorf("got %s", got)
	}
}

func TestABaselineEqualToTheEssenceIsHeldOnce(t *testing.T) {
	spec := jsondoc.Doc{"blob": strings.Repeat("z", 1000), "awkward": "\"<é>\\\n\u2028"}
	ledger := "header\n" + jsondoc.Text(jsondoc.Doc{"spec": spec})
	for place, doc := range map[string]jsondoc.Doc{
		"status":     {"metadata": jsondoc.Doc{"name": "a"}, "status": jsondoc.Doc{"gopf": jsondoc.Doc{"op.example.com": ledger}, "z": 1}},
		"annotation": {"metadata": jsondoc.Doc{"annotations": jsondoc.Doc{"op.example.com/gopf-ledger": ledger}, "name": "a"}},
	} {
		doc["apiVersion"], doc["kind"], doc["spec"] = "v1", "Thing", spec
		text := jsondoc.Text(doc)
		o := parse(t, text)
		found := o.Ledgers(parser.Operator)
		if o.Size() > len(text)-1000 || o.JSON() != text || found.Status+found.Annotation != ledger || o.Name != "a" {
			t.Errorf("in the %s: %d of %d bytes are held, and the ledgers are %q", place, o.Size(), len(text), found)
		}
	}
}
