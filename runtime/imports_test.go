package runtime_test

import (
	"os/exec"
	"strings"
	"testing"
)

func TestPlainOperatorLinksNothingOptional(t *testing.T) {
	t.Parallel()
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../handler", ".").Output()
	if err != nil || !strings.Contains(string(out), "gopf/internal/engine\n") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	for pkg := range strings.Lines(string(out)) {
		for _, optional := range []string{
			"gopf/runtime/", "gopf/adapter", "gopf/internal/testenv/", "pkg/envtest",
			"go.opentelemetry.io/", "k8s.io/apiserver/", "google.golang.org/grpc", "cel-go",
			"gopf/internal/image", "go-containerregistry", "github.com/docker/", "x509roots",
			"text/template", // it finds methods by name, so the linker can drop none
		} {
			if strings.Contains(pkg, optional) {
				t.Errorf("every operator links %s", pkg)
			}
		}
	}
}
