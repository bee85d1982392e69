package crdschema_test

import (
	"reflect"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/gopf-dev/gopf/internal/deploy/crdschema"
)

type doc = map[string]any

func build[T any](t *testing.T, columns ...crdschema.Column) *apiextensionsv1.CustomResourceDefinition {
	t.Helper()
	goType := reflect.TypeFor[T]()
	crd, err := crdschema.Build(crdschema.Kind{
		Group: "example.com", Kind: goType.Name(), Versions: []crdschema.Version{{Name: "v1", Type: goType, Columns: columns}},
	})
	must(t, err)
	return crd
}

func parse(t *testing.T, text string) doc {
	t.Helper()
	var d doc
	must(t, utiljson.Unmarshal([]byte(text), &d))
	return d
}

// wantError checks that err holds want, or is nil if want is empty.
func wantError(t *testing.T, input string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got the error %v, want %q", input, err, want)
	}
}

type Tagged struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	_                 struct{} `description:"A kind with every tag." rule:"self.metadata.name != 'root'" message:"pick another name"`
	Spec              struct {
		_        struct{}          `rule:"!has(self.ratio) || self.replicas > 1" message:"a ratio needs replicas"`
		Name     string            `json:"name" required:"true" min:"2" max:"5" pattern:"^[a-z]{1,9}\\d*$"`
		Size     string            `json:"size" enum:"small, large" default:"small"`
		Replicas int32             `json:"replicas" min:"1" max:"9" default:"3" rule:"self != 4" message:"not 4" rule2:"self != 5" message2:"not 5, please"`
		Ratio    *float64          `json:"ratio" max:"0.5"`
		Level    uint8             `json:"level" enum:"1,2"`
		Small    int8              `json:"small"`
		Email    string            `json:"email" format:"email"`
		Modes    []string          `json:"modes" enum:"r,w,x" min:"1" max:"2" listType:"set" default:"[\"r\"]"`
		Notes    map[string]string `json:"notes" max:"1" pattern:"^x"`
		CPU      resource.Quantity `json:"cpu" default:"500m" pattern:"^[^-]"`
		Timeout  metav1.Duration   `json:"timeout" default:"1m"`
		At       *metav1.MicroTime `json:"at"`
		Backup   struct {
			On bool `json:"on" default:"true"`
		} `json:"backup"`
		Disk *struct {
			Class string `json:"storage-class" immutable:"true"`
			Space string `json:"namespace" immutable:"true"`
		} `json:"disk"`
		Ports []struct {
			Name string `json:"name" max:"20"`
			Port int    `json:"port" immutable:"true"`
		} `json:"ports" listType:"map" listMapKeys:"name" max:"10"`
	} `json:"spec"`
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type Listed struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Count int `json:"count"`
	} `json:"spec"`
}
