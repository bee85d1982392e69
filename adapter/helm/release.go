package helm

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/adapter/internal/sdk"
)

// maxRelease bounds a release as JSON, with its chart.
const maxRelease = 64 << 20

// release is one revision, as helm stores and prints it.
type release struct {
	Version  int    `json:"version"`
	Manifest string `json:"manifest"`
	Info     struct {
		Notes string `json:"notes"`
	} `json:"info"`
	Chart struct {
		Metadata struct {
			Name string `json:"name"`
		} `json:"metadata"`
	} `json:"chart"`
}

// history is a release's Secrets, the newest first. Reading them costs no run of helm.
type history []corev1.Secret

func (p *pass) history(ctx context.Context) (history, error) {
	var list corev1.SecretList
	if err := p.Client.List(ctx, &list, client.InNamespace(p.namespace), client.MatchingLabels{"owner": "helm", "name": p.name}); err != nil {
		return nil, fmt.Errorf("list the release's revisions: %w", err)
	}
	slices.SortFunc(list.Items, func(a, b corev1.Secret) int { return revision(b) - revision(a) })
	return list.Items, nil
}

func revision(s corev1.Secret) int {
	number, _ := strconv.Atoi(s.Labels["version"])
	return number
}

func isDeployed(s corev1.Secret) bool { return s.Labels["status"] == "deployed" }

func decodeRelease(s corev1.Secret) (*release, error) {
	packed, err := base64.StdEncoding.AppendDecode(nil, s.Data["release"])
	var unpacked io.Reader
	if err == nil {
		unpacked, err = gzip.NewReader(bytes.NewReader(packed))
	}
	var stored release
	if err == nil {
		err = json.NewDecoder(io.LimitReader(unpacked, maxRelease)).Decode(&stored)
	}
	if err != nil {
		return nil, fmt.Errorf("the Secret %s holds no readable release (%w): restore or delete it", s.Name, err)
	}
	return &stored, nil
}

// foreignError says that the object's name is taken by a release which is not its own.
type foreignError struct{ name, whose string }

func (e *foreignError) Error() string {
	return fmt.Sprintf("the release %s exists and belongs to %s: give this object another name, or uninstall that release", e.name, e.whose)
}

// newest returns the latest revision, if the object may take it over.
func (p *pass) newest(h history) (*release, error) {
	// An earlier object of this kind and name counts as this one.
	if kind, name := sdk.Owner(&h[0]); !kind.Empty() && kind != p.owner.GroupVersionKind().GroupKind() {
		return nil, &foreignError{p.name, kind.String() + " " + name}
	}
	stored, err := decodeRelease(h[0])
	if err == nil && stored.Chart.Metadata.Name != p.watch.chartName {
		return nil, &foreignError{p.name, "the chart " + stored.Chart.Metadata.Name}
	}
	return stored, err
}

// deployed returns the deployed revision or nil. If there is one, it deletes the records
// of later attempts, since helm refuses to go on after one that was cut short.
func (p *pass) deployed(ctx context.Context, h history) (*release, error) {
	if len(h) == 0 {
		return nil, nil
	}
	stored, err := p.newest(h)
	if err == nil {
		err = p.protect(ctx, h)
	}
	at := slices.IndexFunc(h, isDeployed)
	switch {
	case err != nil || at == 0:
		return stored, err
	case at < 0:
		return nil, nil
	}
	if err := p.erase(ctx, h[:at]); err != nil {
		return nil, err
	}
	return decodeRelease(h[at])
}

// protect takes the owner references off the records that the SDK's operator wrote.
// It leaves h up to date.
func (p *pass) protect(ctx context.Context, h history) error {
	for i := range h {
		if !slices.ContainsFunc(h[i].OwnerReferences, p.isOwner) {
			continue
		}
		h[i].OwnerReferences = slices.DeleteFunc(h[i].OwnerReferences, p.isOwner)
		for key, value := range sdk.MentionOf(p.owner) {
			metav1.SetMetaDataAnnotation(&h[i].ObjectMeta, key, value)
		}
		if err := p.Client.Update(ctx, &h[i]); err != nil {
			return fmt.Errorf("take over the record of revision %d: %w", revision(h[i]), err)
		}
	}
	return nil
}

func (p *pass) erase(ctx context.Context, h history) error {
	for _, s := range slices.Backward(h) {
		if err := p.Client.Delete(ctx, &s, client.Preconditions{UID: &s.UID, ResourceVersion: &s.ResourceVersion}); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("delete the record of revision %d: %w", revision(s), err)
		}
	}
	return nil
}

// objects reads a release's manifest, and gives each object the namespace that it has in
// the cluster. It can pass over kinds that are no longer served.
func (p *pass) objects(of *release, skipUnknown bool) ([]*unstructured.Unstructured, error) {
	parsed, err := parseManifest(of.Manifest)
	if err != nil {
		return nil, fmt.Errorf("read the release's manifest: %w", err)
	}
	var objects []*unstructured.Unstructured
	for _, each := range parsed {
		o := each.(*unstructured.Unstructured)
		namespaced, err := p.Client.IsObjectNamespaced(o)
		switch {
		case skipUnknown && meta.IsNoMatchError(err):
			continue
		case err != nil:
			return nil, fmt.Errorf("%s %s: %w", o.GetKind(), o.GetName(), err)
		case !namespaced:
			o.SetNamespace("")
		case o.GetNamespace() == "":
			o.SetNamespace(p.namespace)
		}
		objects = append(objects, o)
	}
	return objects, nil
}
