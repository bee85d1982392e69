// Package yamldoc reads manifests as people save them: several YAML or JSON
// documents to a file, with comments, empty documents, a byte-order mark or CRLF.
package yamldoc

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// Documents returns each document in data as JSON, leaving out empty ones. Values
// mean what they do to kubectl, but a repeated key is an error. Errors name the
// document, counting those that are not empty, and a line of the whole file.
func Documents(data []byte) ([][]byte, error) {
	docs, err := Parse(data)
	if err != nil {
		return nil, err
	}
	var all [][]byte
	for _, doc := range docs {
		all = append(all, doc.JSON)
	}
	return all, nil
}

// Document is one that is not empty.
type Document struct {
	JSON []byte
	line int // where its content starts
	text string
}

// Line finds a key, or the nearest one above it that exists. A step into a list is its index.
func (d Document) Line(path ...string) int {
	var root yamlv3.Node
	if yamlv3.Unmarshal([]byte(d.text), &root) != nil || len(root.Content) == 0 {
		return d.line // JSON that is not YAML
	}
	node := root.Content[0]
	line := node.Line
	for _, step := range path {
		start, value := childOf(node, step)
		if value == nil {
			break
		}
		line, node = start.Line, value
	}
	return d.line + line - 1
}

func childOf(parent *yamlv3.Node, step string) (start, value *yamlv3.Node) {
	for i, child := range parent.Content {
		switch {
		case parent.Kind == yamlv3.SequenceNode && step == strconv.Itoa(i):
			return child, child
		case parent.Kind == yamlv3.MappingNode && i%2 == 0 && child.Value == step:
			return child, parent.Content[i+1]
		}
	}
	return nil, nil
}

func documentError(index, line int, err error) error {
	return fmt.Errorf("document %d (from line %d): %w", index+1, line, err)
}

// Parse is [Documents], with their places in data.
func Parse(data []byte) ([]Document, error) {
	text, err := decodeText(data)
	if err != nil {
		return nil, err
	}
	var docs []Document
	for _, sec := range split(text) {
		found, isJSON := jsonStream(sec)
		if !isJSON {
			converted, err := yamlToJSON(sec.text)
			if err != nil {
				// Parse it again in its place, so that the error has the file's line numbers.
				if _, placed := yamlToJSON(strings.Repeat("\n", sec.line-1) + sec.text); placed != nil {
					err = placed
				}
				return nil, documentError(len(docs), sec.line, err)
			}
			found = []Document{{line: sec.line, JSON: converted, text: sec.text}}
		}
		for _, doc := range found {
			if err := checkKeys(doc.JSON); err != nil {
				return nil, documentError(len(docs), doc.line, err)
			}
			if string(doc.JSON) != "null" {
				docs = append(docs, doc)
			}
		}
	}
	return docs, nil
}

// jsonStream reads a section that is nothing but JSON values. A YAML parser would
// refuse some of JSON's escapes, and values that follow one another.
func jsonStream(sec section) (docs []Document, ok bool) {
	if !strings.HasPrefix(strings.TrimSpace(sec.text), "{") {
		return nil, false
	}
	decoder := json.NewDecoder(strings.NewReader(sec.text))
	line, counted := sec.line, 0
	for {
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return docs, errors.Is(err, io.EOF)
		}
		start := int(decoder.InputOffset()) - len(value)
		line += strings.Count(sec.text[counted:start], "\n")
		counted = start
		docs = append(docs, Document{line: line, JSON: value, text: string(value)})
	}
}

func checkKeys(data []byte) error {
	var value any
	repeated, err := strictjson.UnmarshalStrict(data, &value, strictjson.DisallowDuplicateFields)
	return errors.Join(append(repeated, err)...)
}

func yamlToJSON(text string) ([]byte, error) {
	// kubectl's converter silently drops a repeated key and whatever follows the
	// first value, and its strict mode refuses merge keys. So check those first.
	decoder := yamlv3.NewDecoder(strings.NewReader(text))
	var first, second any
	if err := decoder.Decode(&first); err != nil && !errors.Is(err, io.EOF) {
		var repeated *yamlv3.TypeError
		if errors.As(err, &repeated) {
			return nil, fmt.Errorf(`%s; remove one, or put "---" between objects`, repeated.Errors[0])
		}
		return nil, err
	}
	if err := decoder.Decode(&second); !errors.Is(err, io.EOF) {
		return nil, errors.Join(err, errors.New(`text follows the end of the document; put "---" between objects`))
	}
	return yaml.YAMLToJSON([]byte(text))

}
