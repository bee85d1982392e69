package operator

import (
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gopf-dev/gopf/internal/deploy/permission"
	"github.com/gopf-dev/gopf/internal/engine"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/kube/builtin"
	"github.com/gopf-dev/gopf/internal/kube/watcher"
	"github.com/gopf-dev/gopf/internal/registry"
)

// Needs lists the permissions that follow from the registrations and settings. It
// must be called after Validate.
func (o *Operator) Needs() []permission.Need {
	scope, _ := watcher.ParseScope(o.Namespaces) // validated
	n := needs{Operator: o, scope: scope, served: namespacesOf(scope)}
	for _, kind := range o.Registry.Kinds {
		n.addKind(kind)
	}
	whyServed, whyEverywhere := "by WithPermissions", "by WithClusterPermissions"
	if o.Registry.HasAdapter {
		whyServed, whyEverywhere = "for the operator's own work", "for the operator's own work"
	}
	for _, rule := range o.Deployment.Rules {
		n.addRule(n.served, whyServed, rule)
	}
	for _, rule := range o.Deployment.ClusterRules {
		n.addRule(everywhere, whyEverywhere, rule)
	}
	if o.NamespaceSelector != "" {
		n.add(everywhere, "for the namespace selector", corev1.Resource("namespaces"), "list", "watch")
	}
	if o.LeaderElect || o.Shard {
		n.addElection()
	}
	if o.Webhooks.Namespace != "" {
		n.addWebhooks(o.Webhooks.Namespace)
	}
	if o.MetricsFilter != nil {
		const why = "to protect the metrics"
		n.add(everywhere, why, schema.GroupResource{Group: "authentication.k8s.io", Resource: "tokenreviews"}, "create")
		n.add(everywhere, why, schema.GroupResource{Group: "authorization.k8s.io", Resource: "subjectaccessreviews"}, "create")
	}
	return permission.Minimal(n.list)
}

var (
	everywhere = []string{metav1.NamespaceAll}
	events     = schema.GroupResource{Resource: "events"}
)

func namespacesOf(scope watcher.Scope) []string {
	if names, fixed := scope.Names(); fixed {
		return names
	}
	return everywhere
}

type needs struct {
	*Operator
	scope  watcher.Scope
	served []string
	list   []permission.Need
}

func (n *needs) add(namespaces []string, why string, resource schema.GroupResource, verbs ...string) {
	n.addRule(namespaces, why, rbacv1.PolicyRule{APIGroups: []string{resource.Group}, Resources: []string{resource.Resource}, Verbs: verbs})
}

// addRule grants what is in no namespace across the cluster, as no Role can.
func (n *needs) addOptionally(optional bool, namespaces []string, why string, resource schema.GroupResource, verbs ...string) {
	first := len(n.list)
	n.add(namespaces, why, resource, verbs...)
	for i := range n.list[first:] {
		n.list[first+i].Optional = optional
	}
}

func (n *needs) addRule(namespaces []string, why string, rule rbacv1.PolicyRule) {
	for _, need := range permission.Of(rule, why) {
		if need.URL != "" || n.IsClusterScoped(need.GroupResource()) {
			n.list = append(n.list, need)
			continue
		}
		for _, need.Namespace = range namespaces {
			n.list = append(n.list, need)
		}
	}
}

// addWrites grants update too where a PUT makes a write cheaper for the server.
func (n *needs) addWrites(why string, resource schema.GroupResource) {
	n.add(n.served, why, resource, "patch")
	if from := len(n.list); !kube.IsBuiltIn(resource.Group) {
		n.add(n.served, why, resource, "update")
		for i := range n.list[from:] {
			n.list[from+i].Optional = true
		}
	}
}

func (n *needs) reach(anyNamespace bool) []string {
	if anyNamespace {
		return everywhere
	}
	return n.served
}

func (n *needs) addKind(kind *registry.Kind) {
	resource, name := n.resourceOf(kind.GVK), kind.GVK.Kind
	seen := namespacesOf(engine.ScopeOf(kind, n.scope))
	why := "to read " + name
	if kind.IsWatched() {
		why = "to watch " + name
		n.add(seen, why, resource, "list", "watch")
	}
	n.addOptionally(kind.NeedsNoGet(), seen, why, resource, "get")
	if kind.IsOnlyRead() {
		return
	}
	n.addWrites("to store progress and edits on "+name, resource)
	for _, r := range kind.Requirements() {
		if len(r.Target.Handlers) > 0 { // no other target has our finalizer
			n.add(n.served, "to delete a "+name+" before the "+r.Target.GVK.Kind+" that owns it", resource, "delete")
		}
	}
	if n.hasStatus(kind.GVK) {
		n.addWrites("to store results on "+name, subresource(resource, "status"))
	}
	eventsIn := n.served
	if n.IsClusterScoped(resource) {
		eventsIn = []string{metav1.NamespaceDefault}
	}
	n.addOptionally(kind.Adapted, eventsIn, "to post Events", events, "create", "patch") // a toolkit that posts none grants none
	for _, h := range kind.Handlers {
		for _, child := range h.Children {
			n.add(n.reach(child.AnyNamespace), "for the children of "+name, n.resourceOf(child.GVK), "get", "list", "watch", "create", "patch", "delete")
			// Clusters that enforce owner references ask for this before blockOwnerDeletion is set.
			n.add(n.reach(child.AnyNamespace), "to make "+name+" an owner", subresource(resource, "finalizers"), "update")
		}
		for _, related := range h.Related {
			n.add(n.reach(related.AnyNamespace), "for the objects related to "+name, n.resourceOf(related.GVK), "get", "list", "watch")
		}
	}
}

func (n *needs) hasStatus(kind schema.GroupVersionKind) bool {
	if at := slices.IndexFunc(n.Deployment.served, func(r Resource) bool { return r.APIVersion == kind.GroupVersion().String() && r.Kind == kind.Kind }); at >= 0 {
		return !n.Deployment.served[at].NoStatus
	}
	return !builtin.LacksStatus(kind)
}

func (n *needs) addElection() {
	why, verbs := "for leader election", []string{"get", "update"}
	if n.Shard {
		why, verbs = "for sharding", append(verbs, "patch")
	}
	home := []string{n.leaseNamespace()}
	// RBAC cannot narrow create to one name.
	n.add(home, why, coordinationv1.Resource("leases"), "create")
	n.addRule(home, why, rbacv1.PolicyRule{
		APIGroups: []string{coordinationv1.GroupName}, Resources: []string{"leases"}, ResourceNames: []string{n.Lease()}, Verbs: verbs,
	})
}

func (n *needs) addWebhooks(home string) {
	const why = "to keep the webhooks' certificates"
	webhooks := n.WebhookDeployment(home)
	for _, rule := range webhooks.ClusterRules {
		n.addRule(everywhere, why, rule)
	}
	for _, rule := range webhooks.OwnRules {
		n.addRule([]string{home}, why, rule)
	}
}

func subresource(resource schema.GroupResource, name string) schema.GroupResource {
	resource.Resource += "/" + name
	return resource
}
