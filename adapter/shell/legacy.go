package shell

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/internal/adapt"
)

// This file is for hooks whose config has no configVersion, which shell-operator calls v0.

const legacyWatches = "onKubernetesEvent"

type legacyConfig struct {
	ConfigVersion string           `json:"configVersion"`
	OnStartup     *int             `json:"onStartup"`
	Schedule      []scheduleConfig `json:"schedule"`
	Watches       []struct {
		Name       string                `json:"name"`
		Kind       string                `json:"kind"`
		Events     []string              `json:"event"`
		Selector   *metav1.LabelSelector `json:"selector"`
		ObjectName string                `json:"objectName"`
		Namespaces struct {
			nameSelector
			Any bool `json:"any"`
		} `json:"namespaceSelector"`
		JQFilter     string `json:"jqFilter"`
		AllowFailure bool   `json:"allowFailure"`
	} `json:"onKubernetesEvent"`
}

// legacyEvents has the v0 name of each watchEvent.
var legacyEvents = map[string]string{added: "add", modified: "update", deleted: "delete"}

func readLegacyConfig(value any) (hookConfig, error) {
	old, err := adapt.Decode[legacyConfig](value)
	if err != nil {
		return hookConfig{}, errors.Join(err, errors.New("it has no configVersion, and so is read as v0: for the present format, write configVersion: v1"))
	}
	c := hookConfig{OnStartup: old.OnStartup, Schedule: old.Schedule}
	for i, w := range old.Watches {
		k := kubernetesConfig{Kind: w.Kind, LabelSelector: w.Selector, JQFilter: w.JQFilter, OnEvent: &[]string{}, OnSynchronization: new(false)}
		k.Name, k.AllowFailure = w.Name, w.AllowFailure
		if w.ObjectName != "" {
			k.NameSelector.MatchNames = []string{w.ObjectName}
		}
		if !w.Namespaces.Any {
			k.Namespace.NameSelector = w.Namespaces.nameSelector
		}
		for event, name := range legacyEvents {
			if w.Events == nil || slices.Contains(w.Events, name) {
				*k.OnEvent = append(*k.OnEvent, event)
			}
		}
		if len(*k.OnEvent) < len(w.Events) {
			return c, adapt.At(fmt.Errorf("%q are not all events: name each of add, update and delete at most once", w.Events), legacyWatches, i, "event")
		}
		c.Kubernetes = append(c.Kubernetes, k)
	}
	return c, nil
}

// legacyResource is what a v0 binding context says of an event.
type legacyResource struct {
	ResourceEvent     string  `json:"resourceEvent,omitempty"`
	ResourceKind      string  `json:"resourceKind,omitempty"`
	ResourceNamespace *string `json:"resourceNamespace,omitempty"`
	ResourceName      string  `json:"resourceName,omitempty"`
}

func legacyContext(t task) bindingContext {
	c := bindingContext{Binding: t.name}
	if t.kind == event {
		var object metav1.TypeMeta
		_ = json.Unmarshal(t.item.Object, &object) // we encoded it
		c.legacyResource = legacyResource{legacyEvents[t.watchEvent], object.Kind, &t.item.key.Namespace, t.item.key.Name}
	}
	return c
}
