// Package config reads the adapters' configuration strictly, from YAML or JSON as
// people save it: with a byte-order mark, CRLF, comments or empty documents.
package config

import (
	"errors"
	"fmt"
	"os"

	strictjson "sigs.k8s.io/json"

	"github.com/gopf-dev/gopf/yamlfile"
)

// Strict decodes one JSON document. Keys are case-sensitive, whole numbers in an
// untyped value become int64, and each field that T lacks is refused by its path.
func Strict[T any](document []byte) (T, error) {
	var value T
	refused, err := strictjson.UnmarshalStrict(document, &value)
	for _, problem := range refused {
		err = errors.Join(err, fmt.Errorf("%w: it is misspelled or not supported, so correct or remove it", problem))
	}
	return value, err
}

// Decode reads each document that is not empty with [Strict].
func Decode[T any](data []byte) ([]T, error) {
	documents, err := yamlfile.Documents(data)
	if err != nil {
		return nil, err
	}
	values := make([]T, len(documents))
	for i, document := range documents {
		if values[i], err = Strict[T](document); err != nil {
			if len(documents) > 1 {
				err = fmt.Errorf("document %d: %w", i+1, err)
			}
			return nil, err
		}
	}
	return values, nil
}

// Load is [Decode] for a file, which its errors name.
func Load[T any](path string) ([]T, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	values, err := Decode[T](data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return values, nil
}
