package kubeproxy

import (
	"testing"

	"github.com/gopf-dev/gopf/adapter/internal/process"
)

func TestOverridesAreNotInherited(t *testing.T) {
	for _, name := range []string{"K8S_AUTH_HOST", "K8S_AUTH_KUBECONFIG", "HELM_KUBEAPISERVER", "HELM_PLUGINS"} {
		t.Setenv(name, "inherited")
	}
	out, err := process.Command{
		Program: "sh", Args: []string{"-c", `printf '%s ' "${K8S_AUTH_HOST-unset}" "$K8S_AUTH_KUBECONFIG" "${HELM_KUBEAPISERVER-unset}" "$HELM_PLUGINS"`},
		Env: []string{"K8S_AUTH_KUBECONFIG=given"}, Withhold: Overrides(),
	}.Output(t.Context())
	if want := "unset given unset inherited "; err != nil || string(out) != want {
		t.Errorf("got %q and %v, want %q", out, err, want)
	}
}
