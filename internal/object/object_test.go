package object

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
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

func TestAPackedObjectReadsLikeThePlainOne(t *testing.T) {
	var packer Packer
	for i := range samplePeriod + 2 {
		spec := jsondoc.Doc{"n": int64(i), "blob": strings.Repeat("z", 300)}
		plain := parse(t, jsondoc.Text(jsondoc.Doc{
			"metadata": jsondoc.Doc{
				"name": fmt.Sprint("a", i), "namespace": "n", "uid": "u", "resourceVersion": "7", "generation": 3,
				"labels": jsondoc.Doc{"l": "v"}, "annotations": jsondoc.Doc{"a": "b"}, "finalizers": []any{"f"},
			},
			"spec": spec,
			"status": jsondoc.Doc{"z": 1, "gopf": jsondoc.Doc{
				"op.example.com": "header\n" + `{"metadata":{"annotations":{"a":"b"},"labels":{"l":"v"}},"spec":` + jsondoc.Text(spec) + "}",
			}},
		}))
		read := func(o *Object) string {
			return fmt.Sprint(o.Key(), o.UID, o.ResourceVersion, o.Generation, o.JSON(), o.BriefJSON(), o.Size(), o.Essence(), o.Status(), o.Labels(), o.Annotations(),
				o.Finalizers(), o.Label("l"), o.Ledgers(parser.Operator), o.HasLedger(parser.Operator), o.AnnotationBytes(""), o.WithStatus(nil).JSON(), o.Same(plain))
		}
		packed := packer.Pack(plain)
		if got, want := read(packed), read(plain); got != want || plain.fold == 0 || len(packed.text) > len(plain.text)/3 {
			t.Fatalf("packed from %d to %d bytes, it reads\n%s\nand not\n%s", len(plain.text), len(packed.text), got, want)
		}
	}
}

func TestParseItemsKeepsNothingOfTheBuffer(t *testing.T) {
	list := []byte(`{"items": [ {"metadata":{"name":"a"},"x":"]"} , {"metadata":{"name":"b"}} ],"metadata":{}}`)
	var objects []*Object
	err := parser.ParseItems(list, func(o *Object) { objects = append(objects, o) })
	clear(list)
	if err != nil || len(objects) != 2 || objects[0].Text("x") != "]" || objects[1].Name != "b" {
		t.Errorf("got %v, %v", objects, err)
	}
	for _, empty := range []string{`{"items":[]}`, `{"items":null}`, `{}`} {
		if err := parser.ParseItems([]byte(empty), func(*Object) { t.Errorf("%s has an item", empty) }); err != nil {
			t.Error(err)
		}
	}
}

// Whatever the text, Parse must not panic. For what a server could send, it must agree with encoding/json.
func FuzzParse(f *testing.F) {
	f.Add(`{"metadata":{"managedFields":[{"a":"\\"}],"name":"a\"b"},"spec":{"a":[1,{"b":null}]},"status":{"gopf":{"op.example.com":"h\n{\"spec\":{\"a\":[1,{\"b\":null}]}}"},"z":true}}`)
	f.Add(`{ "metadata" : { "annotations" : {"op.example.com/gopf-ledger":"\n{}"}, "managedFields" : 1 } , "status" : 5 }`)
	f.Add(`{"metadata":{"name":`)
	f.Fuzz(func(t *testing.T, text string) {
		if o, err := parser.Parse(text); err == nil {
			_, _, _, _ = o.JSON(), o.Status(), o.Essence(), o.Ledgers(parser.Operator)
		}
		doc := jsondoc.Parse(text)
		metadata := jsondoc.Child(doc, "metadata")
		if metadata == nil {
			return
		}
		doc["apiVersion"], doc["kind"] = "v1", "Thing"
		o := parse(t, jsondoc.Text(doc))
		delete(metadata, "managedFields")
		name, _ := metadata["name"].(string)
		if want := jsondoc.Text(doc); o.JSON() != want || o.Name != name {
			t.Fatalf("%q is\n%s, not\n%s", o.Name, o.JSON(), want)
		}
		status := jsondoc.Child(doc, "status")
		if delete(status, "gopf"); !jsondoc.Equal(o.Status(), status) {
			t.Fatalf("the status is %v, not %v", o.Status(), status)
		}
	})
}
