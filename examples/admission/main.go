// Admission fills in and checks Volumes before they are stored, and converts them
// between two versions. Against a sandbox it needs no certificates or set-up.
// Run it with: go run . --install-crds
package main

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
)

// Volume is the current version.
type Volume struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Class     string `json:"class,omitempty"`
		Gibibytes int    `json:"gibibytes" required:"true"`
	} `json:"spec"`
}

// OldVolume is v1, which had other names for the fields.
type OldVolume struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Tier string `json:"tier,omitempty"`
		Size int    `json:"size" required:"true"`
	} `json:"spec"`
}

func main() { newOperator().Main() }

func newOperator() *runtime.Operator {
	op := runtime.New("volumes.example.com")
	v1 := handler.For[OldVolume](op, "example.com/v1", "Volume", handler.DefineCRD())
	v2 := handler.For[Volume](op, "example.com/v2", "Volume", handler.DefineCRD(handler.StorageVersion()))

	v2.Mutate("defaults", func(_ context.Context, r *handler.Review[Volume]) error {
		if r.Object.Spec.Class == "" {
			r.Object.Spec.Class = "standard"
			r.Warnf("spec.class is not set: using standard")
		}
		return nil
	})
	v2.Validate("no-shrinking", func(_ context.Context, r *handler.Review[Volume]) error {
		if r.Old != nil && r.Object.Spec.Gibibytes < r.Old.Spec.Gibibytes {
			return fmt.Errorf("a volume cannot shrink: ask for at least %d GiB", r.Old.Spec.Gibibytes)
		}
		return nil
	})

	// Other handlers see a Volume only once it has been admitted and converted.
	v2.OnCreate("provision", func(_ context.Context, r *handler.Request[Volume]) (any, error) {
		return map[string]string{"pool": r.Object.Spec.Class}, nil
	})

	handler.Convert(v1, v2, func(from *OldVolume, to *Volume) error {
		to.Spec.Class, to.Spec.Gibibytes = from.Spec.Tier, from.Spec.Size
		return nil
	})
	handler.Convert(v2, v1, func(from *Volume, to *OldVolume) error {
		to.Spec.Tier, to.Spec.Size = from.Spec.Class, from.Spec.Gibibytes
		return nil
	})
	return op
}
