package operatortest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/deploy/manifests"
	"github.com/gopf-dev/gopf/internal/deploy/permission"
	"github.com/gopf-dev/gopf/internal/testenv/kit"
	"github.com/gopf-dev/gopf/internal/testenv/kubepath"
)

// account is the ServiceAccount that an operator acts as, and what it was refused.
type account struct {
	user string

	mu sync.Mutex
	// refusals has each refusal once, of which the first reported have been.
	refusals []string
	reported int
}

// deploy gives the operator its account. Tests share one where their manifests agree.
func (e *Env) deploy() {
	e.T.Helper()
	flags := e.model.RunFlags()
	flags.Namespaces = nil // a test's namespaces are a pattern, which takes what all do
	program, err := e.model.Describe(e.Namespace, flags)
	e.must(err)
	key := strings.ReplaceAll(fmt.Sprint(program.Name, program.Needs), e.Namespace, "<home>")
	grant, _ := e.cluster.accounts.LoadOrStore(key, sync.OnceValues(func() (string, error) { return e.cluster.grant(e.ctx, program) }))
	user, err := grant.(func() (string, error))()
	e.must(err)
	e.account = &account{user: user}
	e.undo = append(e.undo, func() {
		e.T.Helper()
		if err := e.account.takeRefusals(); err != nil {
			e.T.Error(err)
		}
	})
}

// grant applies a program's ServiceAccount and roles, and waits until they count.
func (c *cluster) grant(ctx context.Context, program manifests.Program) (user string, _ error) {
	admin, err := client.New(c.Config, client.Options{Mapper: c.mapper})
	if err != nil {
		return "", err
	}
	for _, object := range manifests.Objects(program, "") {
		if _, isAccount := object.(*corev1.ServiceAccount); isAccount || object.GetObjectKind().GroupVersionKind().Group == rbacv1.GroupName {
			if err := admin.Create(ctx, object); err != nil {
				return "", fmt.Errorf("apply the operator's roles: %w", err)
			}
		}
	}
	user = manifests.User(program.Name, program.Home)
	// The needs are sorted by namespace, and each namespace has one role.
	for _, need := range slices.CompactFunc(slices.Clone(program.Needs), func(a, b permission.Need) bool { return a.Namespace == b.Namespace }) {
		if err := wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, kit.Patience, true, func(ctx context.Context) (bool, error) {
			review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: user}}
			review.Spec.ResourceAttributes, review.Spec.NonResourceAttributes = need.Attributes()
			err := admin.Create(ctx, review)
			return review.Status.Allowed, err
		}); err != nil {
			return "", fmt.Errorf("wait for the operator's roles: %w", err)
		}
	}
	return user, nil
}

// sendAsAccount sends one of the operator's requests, as its account if it has one.
func (e *Env) sendAsAccount(request *http.Request, next http.RoundTripper) (*http.Response, error) {
	// In a cluster, whoever applies the manifests registers the webhooks.
	if target, _ := kubepath.Parse(request.URL.Path); e.account == nil || e.model.Registry.HasWebhooks() && isRegistration(request, target) {
		return next.RoundTrip(request)
	}
	request = request.Clone(request.Context())
	request.Header.Set(authenticationv1.ImpersonateUserHeader, e.account.user)
	response, err := next.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusForbidden {
		return response, err
	}
	body, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	e.account.note(gjson.GetBytes(body, "message").Str)
	return response, nil
}

var (
	rbacRefusal = regexp.MustCompile(`cannot (\w+) (?:resource "([^"]+)" in API group "([^"]*)"|path "([^"]+)")`)
	// A role or a binding can grant only what its maker has. The server lists the rest in nearly Go's syntax.
	unheldRule = regexp.MustCompile(`(?m)^\{(?:APIGroups|NonResourceURLs):\[.*\]\}$`)
	ruleAsGo   = strings.NewReplacer(`:["`, `: []string{"`, `" "`, `", "`, `"]`, `"}`)
)

// note passes over the refusals of policies and quotas, which no rule would end.
func (a *account) note(message string) {
	if _, unheld, found := strings.Cut(message, "attempting to grant RBAC permissions not currently held:"); found {
		for _, rule := range unheldRule.FindAllString(unheld, -1) {
			a.add("the operator cannot grant what its manifests do not let it do: give runtime.New\n\truntime.WithPermissions(rbacv1.PolicyRule" + ruleAsGo.Replace(rule) + ")")
		}
	}
	found := rbacRefusal.FindStringSubmatch(message)
	if found == nil {
		return
	}
	verb, resource, group, url := found[1], found[2], found[3], found[4]
	target := fmt.Sprintf("APIGroups: []string{%q}, Resources: []string{%q}", group, resource)
	if url != "" {
		target = fmt.Sprintf("NonResourceURLs: []string{%q}", url)
	}
	a.add(fmt.Sprintf("the manifests do not let the operator %s %s: if that is a child, name its kind with handler.Owns, and otherwise give runtime.New\n"+
		"\truntime.WithPermissions(rbacv1.PolicyRule{%s, Verbs: []string{%q}})", verb, cmp.Or(url, resource), target, verb))
}

func (a *account) add(refusal string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !slices.Contains(a.refusals, refusal) {
		a.refusals = append(a.refusals, refusal)
	}
}

// takeRefusals returns those that are new, or nil. a may be nil.
func (a *account) takeRefusals() error {
	if a == nil {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	news := a.refusals[a.reported:]
	if a.reported = len(a.refusals); len(news) == 0 {
		return nil
	}
	return errors.New(strings.Join(news, "\n"))
}
