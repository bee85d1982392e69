package shell

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"

	"github.com/gopf-dev/gopf/internal/adapt"
	"github.com/gopf-dev/gopf/runtime"
)

// conversionStep is one pair of versions that a hook converts between. Each is as
// the hook wrote it, with or without the group.
type conversionStep struct {
	*binding
	crd, from, to string
}

type conversionAnswer struct {
	ConvertedObjects []k8sruntime.RawExtension `json:"convertedObjects"`
	FailedMessage    string                    `json:"failedMessage"`
}

func (h *hook) addConversion(c conversionConfig) error {
	_, group, _ := strings.Cut(c.CRDName, ".")
	if group == "" || len(c.Conversions) == 0 {
		return errors.New("give a crdName such as widgets.example.com, and at least one of conversions")
	}
	b := new(h.newBinding("kubernetesCustomResourceConversion", c.bindingConfig, queueConfig{}))
	for _, pair := range c.Conversions {
		for _, version := range []string{pair.From, pair.To} {
			if short := strings.TrimPrefix(version, group+"/"); short == "" || strings.Contains(short, "/") {
				return fmt.Errorf("%q is not a version of %s: write fromVersion and toVersion like v1 or %s/v1", version, c.CRDName, group)
			}
		}
		h.conversions = append(h.conversions, conversionStep{b, c.CRDName, pair.From, pair.To})
	}
	return b.include(c.Snapshots)
}

func (a *adapter) serveConversions(op *runtime.Operator) error {
	steps := map[string][]conversionStep{}
	for _, h := range a.hooks {
		for _, step := range h.conversions {
			for _, other := range steps[step.crd] {
				if path.Base(other.from) == path.Base(step.from) && path.Base(other.to) == path.Base(step.to) {
					return fmt.Errorf("%s and %s both convert %s from %s to %s: keep one", other.hook.name, h.name, step.crd, step.from, step.to)
				}
			}
			steps[step.crd] = append(steps[step.crd], step)
		}
	}
	for _, crd := range slices.Sorted(maps.Keys(steps)) {
		adapt.From(op, steps[crd][0].hook.config.Place("kubernetesCustomResourceConversion"), func() {
			op.ServeConversion(crd, func(ctx context.Context, request apiextensionsv1.ConversionRequest) ([]k8sruntime.RawExtension, error) {
				return a.convert(ctx, steps[crd], request)
			})
		})
	}
	return nil
}

// convert runs each chain of hooks once, since a list may mix stored versions.
func (a *adapter) convert(ctx context.Context, steps []conversionStep, request apiextensionsv1.ConversionRequest) ([]k8sruntime.RawExtension, error) {
	places := map[string][]int{}
	for i, raw := range request.Objects {
		version := apiVersionOf(raw)
		places[version] = append(places[version], i)
	}
	converted := slices.Clone(request.Objects)
	for from, at := range places {
		chain, found := route(steps, path.Base(from), path.Base(request.DesiredAPIVersion))
		if !found {
			return nil, fmt.Errorf("no hook converts %s from %s to %s: add that to a hook's conversions", steps[0].crd, from, request.DesiredAPIVersion)
		}
		part := apiextensionsv1.ConversionRequest{UID: request.UID}
		for _, i := range at {
			part.Objects = append(part.Objects, request.Objects[i])
		}
		for _, step := range chain {
			part.DesiredAPIVersion = path.Join(path.Dir(from), path.Base(step.to))
			var err error
			if part.Objects, err = a.convertOnce(ctx, step, part); err != nil {
				return nil, err
			}
		}
		for n, i := range at {
			converted[i] = part.Objects[n]
		}
	}
	return converted, nil
}

func apiVersionOf(raw k8sruntime.RawExtension) string {
	var object unstructured.Unstructured
	_ = object.UnmarshalJSON(raw.Raw) // what is no object has no version
	return object.GetAPIVersion()
}

// route finds the shortest chain of steps between two versions.
func route(steps []conversionStep, from, to string) (chain []conversionStep, found bool) {
	chains := map[string][]conversionStep{from: nil}
	for pending := []string{from}; len(pending) > 0; pending = pending[1:] {
		for _, step := range steps {
			next := path.Base(step.to)
			if _, seen := chains[next]; !seen && path.Base(step.from) == pending[0] {
				chains[next], pending = append(slices.Clip(chains[pending[0]]), step), append(pending, next)
			}
		}
	}
	chain, found = chains[to]
	return chain, found
}

func (a *adapter) convertOnce(ctx context.Context, step conversionStep, request apiextensionsv1.ConversionRequest) ([]k8sruntime.RawExtension, error) {
	review := &apiextensionsv1.ConversionReview{Request: &request}
	review.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("ConversionReview"))
	var answer conversionAnswer
	c := bindingContext{Type: conversion, FromVersion: step.from, ToVersion: step.to, Review: review}
	err := a.review(ctx, step.binding, c, func(files runFiles) (err error) {
		if answer, err = readAnswer[conversionAnswer](files, conversionFile); err != nil || answer.FailedMessage != "" {
			return err
		}
		unconverted := func(raw k8sruntime.RawExtension) bool { return apiVersionOf(raw) != request.DesiredAPIVersion }
		if len(answer.ConvertedObjects) != len(request.Objects) || slices.ContainsFunc(answer.ConvertedObjects, unconverted) {
			return fmt.Errorf("%s: convertedObjects must hold all %d objects, in %s", conversionFile, len(request.Objects), request.DesiredAPIVersion)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("hook %s failed: the operator's log says why", step.hook.name)
	}
	if answer.FailedMessage != "" {
		return nil, errors.New(answer.FailedMessage)
	}
	return answer.ConvertedObjects, nil
}
