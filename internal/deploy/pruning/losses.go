package pruning

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/object"
)

type definition = apiextensionsv1.CustomResourceDefinition

// A Loss is a field that one version of a CRD would prune.
type Loss struct {
	Field Field
	// From is the version in which objects have the field, and Version the one that lacks it.
	From, Version string
	// Objects counts those with a value there. It is 0 if they could not be listed.
	Objects int
}

// Losses are those of one CRD.
type Losses struct {
	All []Loss
	// Uncounted is why objects could not be listed. All then has every field that they may have.
	Uncounted error
}

const maxNamed = 20

// String names the fields with their counts.
func (l Losses) String() string {
	var parts []string
	for _, loss := range l.All[:min(len(l.All), maxNamed)] {
		count := fmt.Sprint(loss.Objects, " objects")
		switch loss.Objects {
		case 0:
			count = "objects not counted"
		case 1:
			count = "1 object"
		}
		parts = append(parts, fmt.Sprintf("%s in %s (%s)", loss.Field, loss.Version, count))
	}
	if more := len(l.All) - len(parts); more > 0 {
		parts = append(parts, fmt.Sprint(more, " more"))
	}
	return strings.Join(parts, ", ")
}

// KeepIn widens wanted so that it loses nothing.
func (l Losses) KeepIn(wanted, current *definition) {
	for _, loss := range l.All {
		Keep(SchemaOf(wanted, loss.Version), SchemaOf(current, loss.From), loss.Field)
	}
}

// SchemaOf is the schema of one version, or nil if the CRD lacks that.
func SchemaOf(crd *definition, version string) *props {
	if validation, _ := apihelpers.GetSchemaForVersion(crd, version); validation != nil {
		return validation.OpenAPIV3Schema
	}
	return nil
}

// StorageOf is the storage version, or "" if that is not known.
func StorageOf(crd *definition) string {
	version, _ := apihelpers.GetCRDStorageVersion(crd)
	return version
}

// Find compares every object in the cluster with the CRD that is to replace the current
// one. converts says that a webhook will convert between its versions.
func Find(ctx context.Context, cluster *kube.Cluster, current, wanted *definition, converts bool) (losses Losses) {
	for _, version := range wanted.Spec.Versions {
		exists := SchemaOf(current, version.Name) != nil
		if exists {
			losses.Add(ctx, cluster, current, version.Name, wanted, version.Name)
		}
		// With no conversion, an object that is written in another version keeps only that one's fields.
		from := StorageOf(current)
		if from == "" && !exists {
			from = current.Spec.Versions[0].Name
		}
		if !converts && from != "" && from != version.Name && (!exists || version.Storage) {
			losses.Add(ctx, cluster, current, from, wanted, version.Name)
		}
	}
	return losses
}

// Add finds what objects, as current has them in one version, would lose in a version of
// wanted. It lists them only if the schemas leave room for a loss.
func (l *Losses) Add(ctx context.Context, cluster *kube.Cluster, current *definition, from string, wanted *definition, to string) {
	var possible narrowing
	if possible.compare(SchemaOf(current, from), SchemaOf(wanted, to), nil); len(possible.fields) == 0 && !possible.unsure {
		return
	}
	found, err := count(ctx, cluster, schema.GroupVersionKind{Group: current.Spec.Group, Version: from, Kind: current.Spec.Names.Kind}, SchemaOf(wanted, to))
	if err != nil && len(possible.fields) > 0 {
		found, l.Uncounted = nil, errors.Join(l.Uncounted, err)
		for _, field := range possible.fields {
			found = append(found, Loss{Field: field})
		}
	}
	for _, loss := range found {
		loss.From, loss.Version = from, to
		l.All = append(l.All, loss)
	}
}

func count(ctx context.Context, cluster *kube.Cluster, kind schema.GroupVersionKind, wanted *props) (losses []Loss, err error) {
	pruner, err := NewSchema(wanted)
	if err != nil {
		return nil, err
	}
	resource, err := cluster.Discover(ctx, kind)
	if err != nil {
		return nil, err
	}
	byField := map[string]Loss{}
	err = resource.Each(ctx, metav1.NamespaceAll, object.Parser{Kind: kind}, func(o *object.Object) {
		for _, field := range pruner.Prune(o.Doc()) {
			byField[field.String()] = Loss{Field: field, Objects: byField[field.String()].Objects + 1}
		}
	})
	for _, name := range slices.Sorted(maps.Keys(byField)) {
		losses = append(losses, byField[name])
	}
	return losses, err
}

// Published is as much of a kind's present CRD as any user may read: the versions that
// are served, with their schemas. It is nil if there are none.
func Published(ctx context.Context, cluster *kube.Cluster, wanted *definition) (*definition, error) {
	versions, err := cluster.Versions(ctx, wanted.Spec.Group)
	if err != nil {
		return nil, err
	}
	crd := &definition{Spec: apiextensionsv1.CustomResourceDefinitionSpec{Group: wanted.Spec.Group, Names: wanted.Spec.Names}}
	for _, version := range versions {
		served, err := cluster.Schema(ctx, schema.GroupVersionKind{Group: wanted.Spec.Group, Version: version, Kind: wanted.Spec.Names.Kind})
		if err != nil {
			return nil, fmt.Errorf("read the schema of %s in %s: %w", wanted.Name, version, err)
		}
		if served != nil {
			crd.Spec.Versions = append(crd.Spec.Versions, apiextensionsv1.CustomResourceDefinitionVersion{
				Name: version, Served: true, Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: served},
			})
		}
	}
	if len(crd.Spec.Versions) == 0 {
		return nil, nil
	}
	return crd, nil
}
