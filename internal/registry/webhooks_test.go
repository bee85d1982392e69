package registry

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestCRDIsConvertedInOneWay(t *testing.T) {
	t.Parallel()
	mouse := schema.GroupKind{Group: "example.com", Kind: "Mouse"}
	v1, v2 := &Kind{GVK: mouse.WithVersion("v1")}, &Kind{GVK: mouse.WithVersion("v2")}
	v1.Webhooks.Conversions = []*Conversion{{Source: "main.go:7", To: &Scope{Kind: v2}}}
	v2.Webhooks.Conversions = []*Conversion{{Source: "main.go:8", To: &Scope{Kind: v1}}}
	validate := func(rawCRD string) error {
		r := &Registry{Kinds: []*Kind{v1, v2}, RawConversions: []RawConversion{{CRD: rawCRD}}}
		return r.ValidateConversions(func(schema.GroupVersionKind) string { return "mice" })
	}
	if err := validate("cats.example.com"); err != nil {
		t.Errorf("with ServeConversion on another CRD: %v", err)
	}
	err := validate("mice.example.com")
	for _, want := range []string{"main.go:7", "mice.example.com is also converted by ServeConversion"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want it to say %q", err, want)
		}
	}
}
