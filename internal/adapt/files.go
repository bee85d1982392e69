package adapt

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	strictjson "sigs.k8s.io/json"

	"github.com/gopf-dev/gopf/internal/data/textfile"
	"github.com/gopf-dev/gopf/internal/data/yamldoc"
)

// DecodeText returns text as UTF-8 with no byte-order mark.
func DecodeText(data []byte) ([]byte, error) { return textfile.Decode(data) }

// ReadText is DecodeText for a file.
func ReadText(path string) ([]byte, error) { return textfile.Read(path) }

// Section is a YAML or JSON document, or a part of one, that knows its place in a file.
type Section struct {
	// Value is the section as decoded JSON.
	Value any

	file     string
	document yamldoc.Document
	path     []any
}

// Documents reads those in a file's text that are not empty.
func Documents(file string, text []byte) ([]Section, error) {
	documents, err := yamldoc.Parse(text)
	sections := make([]Section, len(documents))
	for i, document := range documents {
		sections[i] = Section{file: file, document: document}
		err = errors.Join(err, strictjson.UnmarshalCaseSensitivePreserveInts(document.JSON, &sections[i].Value))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return sections, nil
}

// Field returns the section under a key. Its Value is nil if there is none.
func (s Section) Field(key string) Section {
	fields, _ := s.Value.(map[string]any)
	return Section{fields[key], s.file, s.document, append(slices.Clip(s.path), key)}
}

// Items returns the sections of a list.
func (s Section) Items() (sections []Section) {
	items, _ := s.Value.([]any)
	for i, item := range items {
		sections = append(sections, Section{item, s.file, s.document, append(slices.Clip(s.path), i)})
	}
	return sections
}

// Place names the file and the line of a key in the section, or of the section itself.
func (s Section) Place(path ...any) string {
	var steps []string
	for _, step := range slices.Concat(s.path, path) {
		steps = append(steps, fmt.Sprint(step))
	}
	return fmt.Sprintf("%s: line %d", s.file, s.document.Line(steps...))
}

// Locate puts its place before each of the mistakes that err joins.
func (s Section) Locate(err error) error {
	return mapJoined(err, func(mistake keyError) error { return fmt.Errorf("%s: %w", s.Place(mistake.path...), mistake) })
}

// At says which key the mistakes in err are about. A step is a key, or an index in a list.
func At(err error, path ...any) error {
	return mapJoined(err, func(mistake keyError) error { return keyError{slices.Concat(path, mistake.path), mistake.error} })
}

type keyError struct {
	path []any
	error
}

func (e keyError) Error() string {
	var text strings.Builder
	for _, step := range e.path {
		if index, isIndex := step.(int); isIndex {
			fmt.Fprintf(&text, "[%d]", index)
		} else {
			fmt.Fprintf(&text, ".%s", step)
		}
	}
	if text.Len() == 0 {
		return e.error.Error()
	}
	return strings.TrimPrefix(text.String(), ".") + ": " + e.error.Error()
}

func mapJoined(err error, change func(keyError) error) error {
	switch err := err.(type) { //nolint:errorlint // text around an error makes it one mistake
	case nil:
		return nil
	case keyError:
		return change(err)
	case interface{ Unwrap() []error }:
		var changed []error
		for _, each := range err.Unwrap() {
			changed = append(changed, mapJoined(each, change))
		}
		return errors.Join(changed...)
	}
	return change(keyError{error: err})
}
