package helm

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gopf-dev/gopf/handler"
)

// parseManifest reads what helm has rendered, as helm does. Templates often repeat a
// key, which [handler.ParseYAML] alone would refuse; the last one counts.
func parseManifest(text string) (all []client.Object, err error) {
	for documents := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return all, nil
		}
		if err == nil {
			document, err = yaml.YAMLToJSON(document)
		}
		if err != nil {
			return nil, err
		}
		objects, err := handler.ParseYAML(document)
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
}

// sameObjects compares manifests by what they hold, since versions of Helm lay them out differently.
func sameObjects(a, b string) bool {
	texts := func(manifest string) (texts []string) {
		objects, err := parseManifest(manifest)
		if err != nil {
			return []string{manifest}
		}
		for _, o := range objects {
			text, _ := json.Marshal(o) // it came from JSON
			texts = append(texts, string(text))
		}
		slices.Sort(texts)
		return texts
	}
	return a == b || slices.Equal(texts(a), texts(b))
}
