package webhooks

import (
	"slices"
	"strings"
	"testing"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func withPlural(crd *apiextensionsv1.CustomResourceDefinition, plural string) *apiextensionsv1.CustomResourceDefinition {
	crd.Name, crd.Spec.Names.Plural = plural+"."+crd.Spec.Group, plural
	return crd
}

func tryBig(b *bed.Bed, kind string) string {
	return create(b, b.Objects("example.com/v1", kind), "o", "spec: {size: big}", client.DryRunAll)
}

func TestWebhooksFindKindsWithIrregularPlurals(t *testing.T) {
	b := bed.New(t)
	b.Install(withPlural(bed.CRD("Cactus", bed.Anything), "cacti"), withPlural(diskCRD("Medium"), "media"))
	register := func(op *runtime.Operator) {
		handler.For[bed.Widget](op, "example.com/v1", "Cactus").Validate("size", refuseBig)
		handler.For[bed.Widget](op, "example.com/v1", "Fungus").Validate("size", refuseBig)
		convertDisks(op, "Medium")
	}
	run := start(b, func(op *runtime.Operator) {
		register(op)
		operator.Of(op).Webhooks.Interval = time.Hour
	})
	b.Contains(tryBig(b, "Cactus"), "too big")
	b.Objects("example.com/v1", "Medium").Create("m", "spec: {size: 1G}")
	b.Objects("example.com/v3", "Medium").Await("m", "spec.megs", "1000")

	b.Equal("another kind of the absent one's group", tryBig(b, "Widget"), allowed)
	b.Install(withPlural(bed.CRD("Fungus", bed.Anything), "fungi"))
	b.Contains(tryBig(b, "Fungus"), "too big")
	run.Stop()

	start(b, func(op *runtime.Operator) {
		handler.For[bed.Widget](op, "example.com/v1", "Larva").Validate("size", refuseBig)
		operator.Of(op).Webhooks.Interval = 200 * time.Millisecond
	})
	b.Install(withPlural(bed.CRD("Larva", bed.Anything), "larvae"))
	b.Eventually("the rule to name the resource", func() bool {
		configuration, err := validating(b, nameOf(b)+".local")
		b.Must(err)
		return slices.Equal(configuration.Webhooks[1].Rules[0].Resources, []string{"larvae"})
	})
}

func TestADeployedOperatorNamesThePluralsThatItsManifestsHaveWrong(t *testing.T) {
	b := bed.New(t)
	b.Install(withPlural(bed.CRD("Alga", bed.Anything), "algae"), withPlural(diskCRD("Stratum"), "strata"))
	home, port := b.NewNamespace("home"), b.ReservePort()
	op := replica(b, home, port, port)
	handler.For[bed.Widget](op, "example.com/v1", "Alga").Validate("size", refuseBig)
	convertDisks(op, "Stratum")
	deploy(b, home, operator.Of(op).WebhookDeployment(home))
	b.Launch(op)
	b.Eventually("the validator to be called", func() bool { return strings.Contains(tryBig(b, "Alga"), "too big") })
	b.AwaitLog("so the manifests register its webhooks for the wrong resource")
	b.Contains(strings.ReplaceAll(b.Log.String(), `\"`, `"`), `is registered for ["algas"], but Alga is the resource "algae"`,
		`runtime.WithResource("example.com/v1", "Stratum", "strata") or WithClusterResource`)
}
