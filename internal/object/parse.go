package object

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"unsafe"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/object/names"
)

// Parser turns the API server's JSON into Objects of one kind.
type Parser struct {
	Operator names.Operator
	Kind     schema.GroupVersionKind
	// KeepManagedFields leaves metadata.managedFields in the text.
	KeepManagedFields bool
}

// ParseBytes is Parse for a buffer, which the caller may reuse afterwards.
func (p Parser) ParseBytes(data []byte) (*Object, error) { return p.Parse(view(data)) }

// view reads data as a string without copying it. It must not change meanwhile.
func view(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// Parse reads one object. The result shares no memory with text.
func (p Parser) Parse(text string) (*Object, error) {
	sent := Object{text: strings.TrimSpace(text)}
	// Baselines are cut from the text, a line each. The server indents it for user agents such as curl.
	if compact := (&bytes.Buffer{}); strings.IndexByte(sent.text, '\n') >= 0 && json.Compact(compact, []byte(text)) == nil {
		sent.text = compact.String()
	}
	typed := sent.findSections()
	if !strings.HasPrefix(sent.metadata.in(sent.text), "{") {
		return nil, errors.New("the API server sent something that is not a Kubernetes object")
	}
	var managed, annotations span
	for e := range entries(sent.text, sent.metadata) {
		if e.name == "managedFields" && !p.KeepManagedFields {
			managed = e.withComma(sent.text)
		} else if e.name == "annotations" {
			annotations = e.value
		}
	}
	opening := "{"
	if !typed { // the items of built-in lists do not name their kind
		opening = `{"apiVersion":` + jsondoc.Text(p.Kind.GroupVersion().String()) + `,"kind":` + jsondoc.Text(p.Kind.Kind) + ","
	}
	return sent.abridged(opening, managed, sent.copyOfEssence(p.Operator, annotations)), nil
}

// ParseItems reads the items of a list, in order.
func (p Parser) ParseItems(list []byte, each func(*Object)) error {
	text := view(Member(list, "items"))
	for at := skipSpace(text, min(1, len(text))); at < len(text) && text[at] == '{'; {
		end := endOfValue(text, at)
		o, err := p.Parse(text[at:end])
		if err != nil {
			return err
		}
		each(o)
		at = skipSpace(text, min(skipSpace(text, end)+1, len(text)))
	}
	return nil
}

// abridged copies the object with another opening brace and two spans cut out.
func (o *Object) abridged(opening string, managed, folded span) *Object {
	cuts := [2]span{managed, folded}
	if folded.start < managed.start {
		cuts = [2]span{folded, managed}
	}
	moved := func(at int32) int32 {
		to := at + int32(len(opening)) - 1
		for _, cut := range cuts {
			if cut.end <= at {
				to -= cut.end - cut.start
			}
		}
		return to
	}
	var text strings.Builder
	text.Grow(int(moved(int32(len(o.text)))))
	text.WriteString(opening)
	from := int32(1)
	for _, cut := range cuts {
		if cut.end != 0 {
			text.WriteString(o.text[from:cut.start])
			from = cut.end
		}
	}
	text.WriteString(o.text[from:])
	short := &Object{text: text.String(), metadata: span{moved(o.metadata.start), moved(o.metadata.end)}}
	if o.status.end != 0 {
		short.status = span{moved(o.status.start), moved(o.status.end)}
	}
	if folded.end != 0 {
		short.fold = moved(folded.end)
	}
	short.findIdentity()
	return short
}

func index(text string) *Object {
	o := &Object{text: text}
	o.findSections()
	o.findIdentity()
	return o
}

func (o *Object) whole() span { return span{0, int32(len(o.text))} }

func (o *Object) findSections() (namesKind bool) {
	for e := range entries(o.text, o.whole()) {
		switch e.name {
		case "metadata":
			o.metadata = e.value
		case "status":
			o.status = e.value
		case "kind":
			namesKind = true
		}
	}
	return namesKind
}

func (o *Object) findIdentity() {
	for e := range entries(o.text, o.metadata) {
		switch raw := e.value.in(o.text); e.name {
		case "namespace":
			o.Namespace = unquote(raw)
		case "name":
			o.Name = unquote(raw)
		case "uid":
			o.UID = types.UID(unquote(raw))
		case "resourceVersion":
			o.ResourceVersion = unquote(raw)
		case "generation":
			o.Generation, _ = strconv.ParseInt(raw, 10, 64) // 0 stands for none
		case "deletionTimestamp":
			o.Deleting = raw[0] == '"'
		}
	}
}

// Member returns the text of one member of a JSON object, or nil. It lies within data.
func Member(data []byte, name string) []byte {
	found := member(view(data), span{0, int32(len(data))}, name)
	if found.end == 0 {
		return nil
	}
	return data[found.start:found.end]
}
