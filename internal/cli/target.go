package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/gopf-dev/gopf/internal/deploy/manifests"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/kube/watcher"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
)

func (in *invocation) print(format string, args ...any) error {
	_, err := fmt.Fprintf(in.stdout, format, args...)
	return err
}

// connectFlags is clusterFlags for a command that ends by itself. The func that it
// returns validates the operator and reaches the cluster.
func (in *invocation) connectFlags() (connect func(context.Context) (config *rest.Config, namespace string, err error)) {
	findCluster := in.clusterFlags()
	return func(ctx context.Context) (*rest.Config, string, error) {
		if err := in.operator.Validate(); err != nil {
			return nil, "", err
		}
		namespace, err := findCluster()
		if err != nil {
			return nil, "", err
		}
		config, err := in.operator.Connect(ctx)
		return config, namespace, err
	}
}

// session is a connection for the commands that work on objects.
type session struct {
	*invocation
	cluster *kube.Cluster
	// namespace is the flag's, or else the kubeconfig's.
	namespace string
}

func (in *invocation) sessionFlags(namespaceUsage string) (open func(context.Context) (*session, error)) {
	connect := in.connectFlags()
	given := in.flags.StringP("namespace", "n", "", namespaceUsage)
	return func(ctx context.Context) (*session, error) {
		if err := manifests.ValidateNamespace(*given); err != nil && in.flags.Changed("namespace") {
			return nil, usageError{err}
		}
		config, namespace, err := connect(ctx)
		if err != nil {
			return nil, err
		}
		return in.newSession(config, cmp.Or(*given, namespace))
	}
}

func (in *invocation) newSession(config *rest.Config, namespace string) (*session, error) {
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	cluster, err := kube.Connect(config, httpClient, string(in.operator.Name))
	return &session{in, cluster, namespace}, err
}

// kinds returns each registered kind once, in the version that has the handlers.
func (in *invocation) kinds() (kinds []*registry.Kind) {
	for _, kind := range slices.Concat(in.operator.Registry.Watched(), in.operator.Registry.Kinds) {
		if !slices.ContainsFunc(kinds, func(k *registry.Kind) bool { return k.GVK.GroupKind() == kind.GVK.GroupKind() }) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// findKind reads a kind, its plural or a short name, in any case, with or without ".group".
func (s *session) findKind(ctx context.Context, text string) (*registry.Kind, error) {
	name, group, qualified := strings.Cut(strings.ToLower(text), ".")
	var known, matching []string
	var found *registry.Kind
	for _, kind := range s.kinds() {
		known = append(known, kind.GVK.GroupKind().String())
		if (!qualified || group == kind.GVK.Group) && slices.Contains(s.spellings(ctx, kind), name) {
			found, matching = kind, append(matching, kind.GVK.Kind+"."+kind.GVK.Group)
		}
	}
	switch len(matching) {
	case 0:
		return nil, usageError{fmt.Errorf("the operator has no kind %q: its kinds are %s", text, strings.Join(known, ", "))}
	case 1:
		return found, nil
	}
	return nil, usageError{fmt.Errorf("%q names several kinds: write one of %q", text, matching)}
}

// spellings include the program's own, so that a kind that cannot be looked up is
// found, and the command can say what is wrong with it.
func (s *session) spellings(ctx context.Context, kind *registry.Kind) []string {
	spellings := []string{strings.ToLower(kind.GVK.Kind), s.operator.Plural(kind.GVK)}
	for _, version := range s.operator.Registry.Kinds {
		if version.Definition != nil && version.GVK.GroupKind() == kind.GVK.GroupKind() {
			spellings = append(spellings, version.Definition.ShortNames...)
		}
	}
	if served, err := s.cluster.Discover(ctx, kind.GVK); err == nil {
		spellings = append(append(spellings, served.Plural), served.ShortNames...)
	}
	return spellings
}

// givenNamespace is the flag's, or "".
func (s *session) givenNamespace() string {
	if s.flags.Changed("namespace") {
		return s.namespace
	}
	return ""
}

var errNoNamespaces = errors.New("the kind is in no namespace: leave out --namespace")

// eachObject visits a kind's objects in one namespace or, if that is empty, in all that
// are served.
func (s *session) eachObject(ctx context.Context, kind *registry.Kind, namespace string, visit func(*kube.Resource, *object.Object)) error {
	resource, err := s.cluster.Discover(ctx, kind.GVK)
	if err != nil {
		return err
	}
	scope, _ := watcher.ParseScope(s.operator.Namespaces) // validated
	if namespace != "" {
		if !resource.Namespaced {
			return errNoNamespaces
		}
		scope, _ = watcher.ParseScope([]string{namespace})
	}
	return watcher.Each(ctx, resource, scope, s.operator.Name, func(o *object.Object) { visit(resource, o) })
}

// target is one object, as the command line names it.
type target struct {
	kind *registry.Kind
	name string
}

// splitTarget reads KIND/NAME, or kubectl's other form KIND NAME.
func splitTarget(args []string) (kind, name string, err error) {
	parts := strings.Split(strings.Join(args, "/"), "/")
	if len(parts) != 2 || parts[1] == "" || len(content.IsPathSegmentName(parts[1])) > 0 {
		return "", "", usageError{errors.New("name one object as KIND/NAME, and its namespace with -n")}
	}
	return parts[0], parts[1], nil
}

// located is a target in a cluster.
type located struct {
	resource *kube.Resource
	key      types.NamespacedName
}

func (s *session) locate(ctx context.Context, t target) (located, error) {
	resource, err := s.cluster.Discover(ctx, t.kind.GVK)
	at := located{resource, types.NamespacedName{Name: t.name}}
	if err == nil && resource.Namespaced {
		at.key.Namespace = s.namespace
	}
	return at, err
}

func (at located) String() string {
	return at.resource.Kind.Kind + " " + strings.TrimPrefix(at.key.String(), "/")
}

// failure adds where the object was looked for, which the server's message lacks.
func (at located) failure(err error) error {
	switch {
	case !apierrors.IsNotFound(err):
		return fmt.Errorf("%s: %w", at, err)
	case at.resource.Namespaced:
		return fmt.Errorf("there is no %s: check the name, and give its namespace with -n", at)
	}
	return fmt.Errorf("there is no %s: check the name", at)
}
