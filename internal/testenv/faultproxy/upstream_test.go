package faultproxy_test

import (
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/gopf-dev/gopf/internal/testenv/faultproxy"
)

func TestUpstreamMustBeOnLoopback(t *testing.T) {
	t.Parallel()
	// Start does not dial, so this name is never looked up.
	if _, err := faultproxy.Start(&rest.Config{Host: "https://cluster.invalid"}); err == nil || !strings.Contains(err.Error(), "loopback") {
		t.Errorf("got %v", err)
	}
}
