// Package yamlfile reads YAML or JSON files that are not Kubernetes manifests, such
// as an adapter's configuration. For manifests, use handler.ParseYAML.
package yamlfile

import "github.com/gopf-dev/gopf/internal/data/yamldoc"

// Documents returns each document in data as JSON, leaving out empty ones. It takes
// text as people save it: with a byte-order mark, CRLF or comments. Values mean what
// they do to kubectl, but a repeated key is an error.
func Documents(data []byte) ([][]byte, error) { return yamldoc.Documents(data) }
