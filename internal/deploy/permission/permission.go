// Package permission lists what an operator must be allowed to do, one verb at a
// time, and folds such a list into the fewest RBAC rules that grant no more.
package permission

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Need is one thing to be allowed.
type Need struct {
	// Namespace is empty for the whole cluster.
	Namespace string
	// Resource may end in a subresource, as in "pods/status".
	Group, Resource string
	// Name is empty for every object.
	Name string
	// URL is set, in place of all the above, for an endpoint that is no resource.
	URL  string
	Verb string
	// Why completes the sentence "It is needed …".
	Why string
	// Optional needs are granted by the manifests, but the operator works without them.
	Optional bool
}

// Target names what the need is for, and where.
func (n Need) Target() string {
	if n.URL != "" {
		return "the URL " + n.URL
	}
	target := schema.GroupResource{Group: n.Group, Resource: n.Resource}.String()
	if n.Name != "" {
		target += fmt.Sprintf(" named %q", n.Name)
	}
	if n.Namespace == "" {
		return target + " across the cluster"
	}
	return target + " in namespace " + n.Namespace
}

// GroupResource is the resource less any subresource.
func (n Need) GroupResource() schema.GroupResource {
	resource, _, _ := strings.Cut(n.Resource, "/")
	return schema.GroupResource{Group: n.Group, Resource: resource}
}

// Attributes state the need for an access review, which takes the one that is not nil.
func (n Need) Attributes() (*authorizationv1.ResourceAttributes, *authorizationv1.NonResourceAttributes) {
	if n.URL != "" {
		return nil, &authorizationv1.NonResourceAttributes{Path: n.URL, Verb: n.Verb}
	}
	resource, subresource, _ := strings.Cut(n.Resource, "/")
	return &authorizationv1.ResourceAttributes{Namespace: n.Namespace, Verb: n.Verb, Group: n.Group, Resource: resource, Subresource: subresource, Name: n.Name}, nil
}

// Validate says why the API server would refuse a rule.
func Validate(rule rbacv1.PolicyRule) error {
	switch {
	case len(rule.Verbs) == 0:
		return errors.New("a rule has no Verbs: name at least one, such as \"get\"")
	case len(rule.NonResourceURLs) > 0 && len(rule.APIGroups)+len(rule.Resources)+len(rule.ResourceNames) > 0:
		return errors.New("a rule has both NonResourceURLs and resources: split it in two")
	case slices.Contains(rule.NonResourceURLs, ""), slices.Contains(rule.ResourceNames, ""), slices.Contains(rule.Resources, ""), slices.Contains(rule.Verbs, ""):
		return errors.New("a rule has an empty verb, resource, name or URL: fill it in or remove it")
	case len(rule.NonResourceURLs) > 0:
		return nil
	case len(rule.Resources) == 0:
		return errors.New("a rule has no Resources: name at least one, such as \"secrets\"")
	case len(rule.APIGroups) == 0:
		return fmt.Errorf("the rule for %s has no APIGroups: name the group, which is \"\" for core resources", strings.Join(rule.Resources, ", "))
	}
	return nil
}

// Of splits a rule into needs that hold across the cluster.
func Of(rule rbacv1.PolicyRule, why string) (needs []Need) {
	names := rule.ResourceNames
	if len(names) == 0 {
		names = []string{""}
	}
	for _, verb := range rule.Verbs {
		for _, url := range rule.NonResourceURLs {
			needs = append(needs, Need{URL: url, Verb: verb, Why: why})
		}
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				for _, name := range names {
					needs = append(needs, Need{Group: group, Resource: resource, Name: name, Verb: verb, Why: why})
				}
			}
		}
	}
	return needs
}

// covers reports whether granting n grants other too.
func (n Need) covers(other Need) bool {
	within := func(have, want, all string) bool { return have == want || have == all }
	return n.URL == other.URL && (other.Optional || !n.Optional) && within(n.Namespace, other.Namespace, "") && within(n.Name, other.Name, "") &&
		within(n.Group, other.Group, rbacv1.APIGroupAll) && within(n.Resource, other.Resource, rbacv1.ResourceAll) &&
		within(n.Verb, other.Verb, rbacv1.VerbAll)
}

// Minimal sorts needs, and drops each one that another covers.
func Minimal(needs []Need) (kept []Need) {
	for _, need := range needs {
		if !slices.ContainsFunc(kept, func(other Need) bool { return other.covers(need) }) {
			kept = append(slices.DeleteFunc(kept, need.covers), need)
		}
	}
	slices.SortFunc(kept, func(a, b Need) int { return cmp.Or(compareTargets(a, b), cmp.Compare(a.Verb, b.Verb)) })
	return kept
}

func compareTargets(a, b Need) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.URL, b.URL), cmp.Compare(a.Group, b.Group),
		cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Name, b.Name))
}

// ByTarget makes needs minimal, and groups those that differ only in their verb.
func ByTarget(needs []Need) (groups [][]Need) {
	for _, need := range Minimal(needs) {
		if last := len(groups) - 1; last >= 0 && compareTargets(groups[last][0], need) == 0 {
			groups[last] = append(groups[last], need)
		} else {
			groups = append(groups, []Need{need})
		}
	}
	return groups
}

// Rule grants one group from [ByTarget].
func Rule(group []Need) (rule rbacv1.PolicyRule) {
	for _, need := range group {
		rule.Verbs = append(rule.Verbs, need.Verb)
	}
	target := group[0]
	if target.URL != "" {
		rule.NonResourceURLs = []string{target.URL}
		return rule
	}
	rule.APIGroups, rule.Resources = []string{target.Group}, []string{target.Resource}
	if target.Name != "" {
		rule.ResourceNames = []string{target.Name}
	}
	return rule
}

// Rules grants needs. Its keys are namespaces, and "" for the whole cluster.
func Rules(needs []Need) map[string][]rbacv1.PolicyRule {
	rules := map[string][]rbacv1.PolicyRule{}
	for _, group := range ByTarget(needs) {
		rules[group[0].Namespace] = append(rules[group[0].Namespace], Rule(group))
	}
	return rules
}
