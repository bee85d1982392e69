package readiness

import (
	"fmt"
	"path"
	"strings"

	"github.com/tidwall/gjson"
)

// OldImage says which container of a Pod has yet to take up its new image, or "".
// Before Kubernetes 1.34, nothing else shows that a Pod's Ready is about its last spec.
func OldImage(pod string) string {
	o := object{gjson.Parse(pod)}
	if o.condition("Ready").Get("observedGeneration").Exists() {
		return ""
	}
	for _, container := range o.Get("spec.containers").Array() {
		name := container.Get("name").Str
		running := o.Get(fmt.Sprintf("status.containerStatuses.#(name==%q).image", name)).Str
		if has, wants := nameAndTag(running), nameAndTag(container.Get("image").Str); has != "" && wants != "" && has != wants {
			return fmt.Sprintf("container %s still runs %s; if that is another name for its new image, use handler.Recreate", name, running)
		}
	}
	return ""
}

// nameAndTag leaves out the registry, which the kubelet fills in. It is "" for an image that goes by a digest.
func nameAndTag(image string) string {
	switch last := path.Base(image); {
	case image == "" || strings.Contains(image, "sha256:"):
		return ""
	case strings.Contains(last, ":"):
		return last
	default:
		return last + ":latest"
	}
}
