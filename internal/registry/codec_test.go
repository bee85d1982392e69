package registry

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/object"
)

type (
	document struct {
		Metadata, Spec jsondoc.Doc
	}
	withStatus[S any] struct {
		document
		Status S
	}
	phase   struct{ Phase string }
	ownForm struct{ Text string }
)

func (f *ownForm) UnmarshalJSON(data []byte) error {
	f.Text = string(data)
	return nil
}

func TestDecodingLeavesOutOnlyWhatTheTypeIgnores(t *testing.T) {
	codecs := map[*Codec]string{
		CodecFor[document]():                                       "[status]",
		CodecFor[withStatus[phase]]():                              "[status gopf]",
		CodecFor[struct{ withStatus[*phase] }]():                   "[status gopf]",
		CodecFor[withStatus[struct{ GOPF struct{ Op string } }]](): "[]",
		CodecFor[withStatus[jsondoc.Doc]]():                        "[]",
		CodecFor[withStatus[json.RawMessage]]():                    "[]",
		CodecFor[withStatus[ownForm]]():                            "[]",
		CodecFor[struct{ ownForm }]():                              "[]",
		CodecFor[unstructured.Unstructured]():                      "[]",
		CodecFor[struct {
			Status phase
			Other  jsondoc.Doc `json:"status"`
		}](): "[]",
	}
	const ledger = `"header\n{\"spec\":{\"size\":1}}"`
	for _, rest := range []string{
		`"metadata":{"name":"a"},"spec":{"size":1}`,
		`"metadata":{"name":"a"},"spec":{"size":1},"status":{"gopf":{"op":` + ledger + `},"phase":"up"}`,
		`"metadata":{"name":"a"},"status":{"gopf":{"op":` + ledger + `}},"spec":{"size":1}`,
		`"metadata":{"name":"a"},"spec":{"size":2},"status":{"phase":"up","gopf":{"op":` + ledger + `}}`,
		`"metadata":{"annotations":{"op/gopf-ledger":` + ledger + `},"name":"a"},"spec":{"size":1},"status":{"gopf":{"other":"x"},"phase":"up"}`,
	} {
		text := `{"apiVersion":"v1","kind":"Thing",` + rest + "}"
		o, err := object.Parser{Operator: "op"}.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		for codec, ignored := range codecs {
			want, _ := codec.Decode(text)
			got, err := codec.DecodeObject(new(object.Packer).Pack(o))
			if err != nil || !reflect.DeepEqual(got, want) || fmt.Sprint([]string(codec.ignored)) != ignored {
				t.Errorf("%s ignores %v, and reads %s as %v (%v), not %v", codec.Type, codec.ignored, text, got, err, want)
			}
		}
	}
}
