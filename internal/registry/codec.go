package registry

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/data/jsonfield"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/object/names"
)

// Codec converts between JSON and pointers to the user's type T.
type Codec struct {
	Type reflect.Type
	// ignored is status or status.gopf, if T has no place for it, and otherwise nil.
	ignored fieldpath.Path
	// schema is set in the Codec of a Scope.
	schema func() *apiextensionsv1.JSONSchemaProps
}

// codecs holds a *Codec for each reflect.Type.
var codecs sync.Map

// CodecFor returns the Codec of T.
func CodecFor[T any]() *Codec {
	if known, ok := codecs.Load(reflect.TypeFor[T]()); ok {
		return known.(*Codec)
	}
	c := &Codec{Type: reflect.TypeFor[T](), ignored: firstIgnored(reflect.TypeFor[T](), fieldpath.Path{"status", names.StatusField})}
	codecs.Store(c.Type, c)
	return c
}

// firstIgnored is the shortest start of a path that decoding into t is sure to pass over, or nil.
func firstIgnored(t reflect.Type, path fieldpath.Path) fieldpath.Path {
	for i, key := range path {
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		if t.Kind() != reflect.Struct || jsonfield.HasJSONMethods(t) {
			return nil
		}
		readers := slices.DeleteFunc(slices.Clone(jsonfield.Of(t).Fields), func(f jsonfield.Field) bool { return !strings.EqualFold(f.Key, key) })
		switch len(readers) {
		case 0:
			return path[:i+1]
		case 1:
			t = readers[0].Type
		default:
			return nil
		}
	}
	return nil
}

// WithSchema returns a Codec like c, for a kind whose schema lookUp gives.
func (c *Codec) WithSchema(lookUp func() *apiextensionsv1.JSONSchemaProps) *Codec {
	return &Codec{Type: c.Type, ignored: c.ignored, schema: lookUp}
}

// Schema is that of the kind's CRD, or nil if it is not known. It may ask the cluster.
func (c *Codec) Schema() *apiextensionsv1.JSONSchemaProps {
	if c.schema == nil {
		return nil
	}
	return c.schema()
}

func (c *Codec) validate() error {
	if c.Type.Kind() != reflect.Struct {
		return fmt.Errorf("%s is not a struct: use a struct type (not a pointer) or unstructured.Unstructured", c.Type)
	}
	return nil
}

// Decode returns a new *T. Its error names the field that does not fit.
func (c *Codec) Decode(text string) (any, error) {
	decoded, err := c.decode(text)
	if err != nil {
		return nil, fmt.Errorf("%s does not fit %s: %w", c.culprit(jsondoc.Parse(text)), c.Type, err)
	}
	return decoded, nil
}

// DecodeObject is Decode for a cached object.
func (c *Codec) DecodeObject(o *object.Object) (any, error) {
	if c.ignored != nil {
		return c.Decode(o.JSONWithout(c.ignored))
	}
	return c.Decode(o.JSON())
}

func (c *Codec) decode(text string) (decoded any, err error) {
	defer Recover("UnmarshalJSON", &err)
	decoded = reflect.New(c.Type).Interface()
	return decoded, json.Unmarshal([]byte(text), decoded)
}

// maxCulpritDepth bounds the search, each level of which decodes all below it again.
const maxCulpritDepth = 16

// culprit finds the field by trying parts alone, since the errors of types that
// decode themselves, such as Quantity, do not say where they happened.
func (c *Codec) culprit(doc jsondoc.Doc) string {
	var path fieldpath.Path
	fails := func(fields jsondoc.Doc, keys []string) bool {
		alone, part := jsondoc.Doc{"apiVersion": doc["apiVersion"], "kind": doc["kind"]}, jsondoc.Doc{}
		if path.Set(alone, part); len(path) == 0 {
			part = alone
		}
		for _, key := range keys {
			part[key] = fields[key]
		}
		_, err := c.decode(jsondoc.Text(alone))
		return err != nil
	}
	for fields := doc; len(fields) > 0 && len(path) < maxCulpritDepth; {
		keys := slices.Sorted(maps.Keys(fields))
		for len(keys) > 1 {
			if half := len(keys) / 2; fails(fields, keys[:half]) {
				keys = keys[:half]
			} else {
				keys = keys[half:]
			}
		}
		if !fails(fields, keys) {
			break
		}
		if path, fields = path.Child(keys[0]), jsondoc.Child(fields, keys[0]); fails(nil, nil) {
			break
		}
	}
	if len(path) == 0 {
		return "the object"
	}
	return "field " + path.String()
}

// Encode converts a *T to a document.
func (c *Codec) Encode(decoded any) (doc jsondoc.Doc, err error) {
	defer Recover("MarshalJSON", &err)
	return jsondoc.From(decoded)
}

// Overwrite replaces the value of a *T by a document's.
func (c *Codec) Overwrite(target any, doc jsondoc.Doc) error {
	decoded, err := c.Decode(jsondoc.Text(doc))
	if err == nil {
		reflect.ValueOf(target).Elem().Set(reflect.ValueOf(decoded).Elem())
	}
	return err
}
