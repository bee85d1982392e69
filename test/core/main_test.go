// Package core tests the numbered guarantees against a real API server.
package core

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestMain(m *testing.M) {
	// Programs often add their types to client-go's scheme, which must not make them built-in.
	scheme.Scheme.AddKnownTypeWithName(schema.FromAPIVersionAndKind("example.com/v1", "Registered"), &metav1.PartialObjectMetadata{})
	bed.Main(m, sandbox.Options{NoControllerManager: true})
}
