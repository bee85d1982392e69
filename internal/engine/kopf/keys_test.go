package kopf

import (
	"slices"
	"testing"
)

// The long id's keys are from an object that Kopf wrote.
func TestAnnotationKeys(t *testing.T) {
	for id, want := range map[string][]string{
		"outer.<locals>.fn/spec.size": {"kopf.zalando.org/outer._locals_.fn.spec.size"},
		"register_the_widget_with_the_inventory_service_and_wait_for_its_receipt": {
			"kopf.zalando.org/register_the_widget_with_the_inventory_service_and_wait_-i1RnGg",
			"kopf.zalando.org/register_the_widget_with_the_inventory_-i1RnGg",
		},
	} {
		if got := annotationKeys(defaultPrefix, id); !slices.Equal(got, want) {
			t.Errorf("keys of %s are %q, want %q", id, got, want)
		}
	}
	if got := hashSuffix("a/b") + hashSuffix("a.b"); got != "-grrfZw-MdHhvA" {
		t.Errorf("the suffixes are %s", got)
	}
}
