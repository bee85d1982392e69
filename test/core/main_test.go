// Package core tests the numbered guarantees against a real API server.
package core

import (
	"testing"

	"github.com/gopf-dev/gopf/internal/sandbox"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestMain(m *testing.M) { bed.Main(m, sandbox.Options{NoControllerManager: true}) }
