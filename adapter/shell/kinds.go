package shell

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

const requestTimeout = 30 * time.Second

var errNoSuchKind = errors.New("the cluster serves no such kind")

// resource is a kind. Only a discovered one has a plural and a scope.
type resource struct {
	kind                   schema.GroupVersionKind
	plural                 string
	namespaced, discovered bool
}

// resolver finds kinds by the loose names that hooks use.
type resolver struct {
	// cluster is nil if there is none to ask.
	cluster discovery.CachedDiscoveryInterface
}

func newResolver(config *rest.Config) (*resolver, error) {
	if config == nil {
		return &resolver{}, nil
	}
	config = rest.CopyConfig(config)
	config.Timeout = requestTimeout
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	return &resolver{memory.NewMemCacheClient(client)}, nil
}

// expect finds a binding's kind, which may be one that is installed later.
func (r *resolver) expect(apiVersion, name string) (resource, error) {
	groupVersion, err := schema.ParseGroupVersion(apiVersion)
	if err != nil || name == "" {
		return resource{}, fmt.Errorf("apiVersion %q and kind %q name no kind: write them as in a manifest", apiVersion, name)
	}
	if r.cluster != nil {
		if found, err := r.find(apiVersion, name); !errors.Is(err, errNoSuchKind) {
			return found, err
		}
	}
	if kind, found := builtIn(groupVersion, name); found {
		return resource{kind: kind}, nil
	}
	if apiVersion == "" || !unicode.IsUpper(rune(name[0])) {
		return resource{}, fmt.Errorf("kind %q is not built in, and no cluster at hand serves it: give its apiVersion, and spell it as in a manifest", name)
	}
	return resource{kind: groupVersion.WithKind(name)}, nil
}

// find asks the cluster, and asks again if what it last said has no such kind.
func (r *resolver) find(apiVersion, name string) (resource, error) {
	found, err := r.search(apiVersion, name)
	if err != nil {
		r.cluster.Invalidate()
		found, err = r.search(apiVersion, name)
	}
	if err != nil {
		return found, fmt.Errorf("look up kind %q: %w", strings.TrimSpace(apiVersion+" "+name), err)
	}
	return found, nil
}

func (r *resolver) search(apiVersion, name string) (resource, error) {
	groups, err := r.cluster.ServerGroups()
	if err != nil {
		return resource{}, err
	}
	failure := errNoSuchKind
	for _, group := range groups.Groups {
		for _, served := range append([]metav1.GroupVersionForDiscovery{group.PreferredVersion}, group.Versions...) {
			if served.Version == "" || apiVersion != "" && served.GroupVersion != apiVersion {
				continue
			}
			list, err := r.cluster.ServerResourcesForGroupVersion(served.GroupVersion)
			if err != nil {
				if apiVersion != "" { // otherwise one broken group would hide all others
					failure = err
				}
				continue
			}
			for _, api := range list.APIResources {
				names := append([]string{api.Kind, api.Name, api.SingularName}, api.ShortNames...)
				if !strings.Contains(api.Name, "/") && isAmong(name, names...) {
					return resource{schema.FromAPIVersionAndKind(served.GroupVersion, api.Kind), api.Name, api.Namespaced, true}, nil
				}
			}
		}
	}
	return resource{}, failure
}

func isAmong(name string, names ...string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(name, other) })
}

// builtIn finds a kind of Kubernetes itself by its name or plural, in its most mature version.
func builtIn(wanted schema.GroupVersion, name string) (schema.GroupVersionKind, bool) {
	var kinds []schema.GroupVersionKind
	for kind, goType := range scheme.Scheme.AllKnownTypes() {
		plural, _ := meta.UnsafeGuessKindToResource(kind)
		_, isObject := goType.FieldByName("ObjectMeta")
		if isObject && isAmong(name, kind.Kind, plural.Resource) && (wanted.Empty() || kind.GroupVersion() == wanted) {
			kinds = append(kinds, kind)
		}
	}
	if len(kinds) == 0 {
		return schema.GroupVersionKind{}, false
	}
	return slices.MinFunc(kinds, func(a, b schema.GroupVersionKind) int {
		return cmp.Or(version.CompareKubeAwareVersionStrings(b.Version, a.Version), strings.Compare(a.Group, b.Group))
	}), true
}
