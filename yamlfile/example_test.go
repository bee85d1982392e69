package yamlfile_test

import (
	"fmt"

	"github.com/gopf-dev/gopf/yamlfile"
)

func ExampleDocuments() {
	documents, err := yamlfile.Documents([]byte("# watches\r\n---\r\n- kind: Site\r\n---\r\n---\r\nverbose: yes\r\n"))
	fmt.Printf("%s %v\n", documents, err)
	// Output: [[{"kind":"Site"}] {"verbose":true}] <nil>
}
