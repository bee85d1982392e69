// Package check compares a cluster with what an operator needs. It uses only
// endpoints that every authenticated user may call.
package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/deploy/permission"
)

// Problem is one difference between a cluster and what an operator needs.
type Problem struct {
	What, Fix string
	// Warning is set if the operator may well work in spite of it.
	Warning bool
	// Denied is set if it is a missing permission.
	Denied bool
}

const (
	reviewsAtOnce = 4
	applyOr       = "apply the output of the manifests command, or "
)

// Permissions asks the API server whether the client's user is granted each need.
func Permissions(ctx context.Context, client authorizationclient.AuthorizationV1Interface, needs []permission.Need) ([]Problem, error) {
	needs = permission.Minimal(needs)
	allowed := make([]bool, len(needs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(reviewsAtOnce)
	for i, need := range needs {
		group.Go(func() error {
			reply, err := client.SelfSubjectAccessReviews().Create(ctx, review(need), metav1.CreateOptions{})
			if err != nil {
				return fmt.Errorf("ask for permission to %s %s: %w", need.Verb, need.Target(), err)
			}
			allowed[i] = reply.Status.Allowed
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var denied []permission.Need
	for i, need := range needs {
		if !allowed[i] {
			denied = append(denied, need)
		}
	}
	var problems []Problem
	for _, missing := range permission.ByTarget(denied) {
		if slices.ContainsFunc(missing, func(need permission.Need) bool { return !need.Optional }) {
			problems = append(problems, lacking(missing))
		}
	}
	return problems, nil
}

func review(need permission.Need) *authorizationv1.SelfSubjectAccessReview {
	review := &authorizationv1.SelfSubjectAccessReview{}
	review.Spec.ResourceAttributes, review.Spec.NonResourceAttributes = need.Attributes()
	return review
}

func lacking(missing []permission.Need) Problem {
	var reasons []string
	for _, need := range missing {
		if !slices.Contains(reasons, need.Why) {
			reasons = append(reasons, need.Why)
		}
	}
	rule, role := permission.Rule(missing), "ClusterRole"
	if missing[0].Namespace != "" {
		role = "Role in " + missing[0].Namespace
	}
	return Problem{
		What:   fmt.Sprintf("no permission to %s %s (needed %s)", strings.Join(rule.Verbs, ", "), missing[0].Target(), strings.Join(reasons, ", and ")),
		Fix:    fmt.Sprintf(applyOr+"add this rule to the operator's %s: %s", role, jsondoc.Text(rule)),
		Denied: true,
	}
}
