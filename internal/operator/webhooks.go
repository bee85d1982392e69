package operator

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	ctrlwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/gopf-dev/gopf/internal/deploy/check"
	"github.com/gopf-dev/gopf/internal/kube/watcher"
	"github.com/gopf-dev/gopf/internal/webhook"
)

// Webhooks says how admission and conversion handlers are served. The zero value
// suits an API server on this machine.
type Webhooks struct {
	// Namespace is where the operator is deployed, or empty for a local run.
	Namespace string
	// URL is how the API server reaches this process, if not through a Service or loopback.
	URL string
	// Address is the host:port to listen on, or empty to follow from the rest.
	Address string
	// CertDir holds mounted certificates, or is empty for self-made ones.
	CertDir string
	// Exempt holds the patterns of served namespaces whose requests are not reviewed.
	Exempt []string
	// Interval is the time between checks of the certificates and their bundles, or 0 for the default.
	Interval time.Duration
}

// WebhookDeployment is what webhooks add to an operator's manifests.
type WebhookDeployment = webhook.Deployment

// WebhookDeployment describes the webhooks of an operator that is deployed in a
// namespace. It is the zero value if there are none.
func (o *Operator) WebhookDeployment(namespace string) WebhookDeployment {
	if !o.Registry.HasWebhooks() {
		return WebhookDeployment{}
	}
	w := o.Webhooks
	w.Namespace = namespace
	_, port := w.listenAddress()
	d := o.webhookCatalog().Deployment(w.place(), int32(port), w.CertDir == "")
	d.Args = []string{"--webhook-namespace=" + namespace}
	return d
}

func (o *Operator) webhookCatalog() webhook.Catalog {
	scope, _ := watcher.ParseScope(slices.Concat(o.Namespaces, o.Webhooks.exclusions())) // Validate reports it
	selector, _ := labels.Parse(o.NamespaceSelector)                                     // likewise
	return webhook.Catalog{Operator: o.Name, NamespaceSelector: selector, Registry: o.Registry, Scope: scope, Plural: o.Plural}
}

// exclusions restates Exempt as the patterns of a scope.
func (w Webhooks) exclusions() (patterns []string) {
	for _, list := range w.Exempt {
		for pattern := range strings.SplitSeq(list, ",") {
			patterns = append(patterns, "!"+strings.TrimSpace(pattern))
		}
	}
	return patterns
}

// checkSystemNamespace warns of webhooks that can keep a cluster from recovering.
func (o *Operator) checkSystemNamespace() []check.Problem {
	blocking := o.webhookCatalog().BlockingSystem(o.Webhooks.place())
	if len(blocking) == 0 {
		return nil
	}
	fix := `pass runtime.WithWebhookExemptions("kube-system") to runtime.New, or give the handlers handler.FailOpen()`
	if o.Registry.HasAdapter {
		fix = "give them failurePolicy: Ignore, or a namespace selector that leaves kube-system out"
	}
	return []check.Problem{{
		What: "while the operator is down, requests in kube-system are refused by " + strings.Join(blocking, ", ") + ", which can keep the cluster's own Pods from starting",
		Fix:  fix, Warning: true,
	}}
}

func (w Webhooks) place() webhook.Place {
	return webhook.Place{Namespace: w.Namespace, URL: strings.TrimSuffix(w.URL, "/")}
}

// listenAddress gives port 0 for any free one.
func (w Webhooks) listenAddress() (host string, port int) {
	var portText string
	switch target, err := url.Parse(w.URL); {
	case w.Address != "":
		host, portText, _ = net.SplitHostPort(w.Address)
	case w.URL != "" && err == nil:
		if portText = cmp.Or(target.Port(), "443"); webhook.IsLoopback(target.Hostname()) {
			host = target.Hostname()
		}
	case w.Namespace != "":
		return "", ctrlwebhook.DefaultPort
	default:
		return loopback, 0
	}
	port, _ = strconv.Atoi(portText)
	return host, port
}

const loopback = "127.0.0.1"

func (o *Operator) validateWebhooks() error {
	w, problems := o.Webhooks, []error{o.Registry.ValidateConversions(o.Plural)}
	if w.Namespace != "" && len(validation.IsDNS1123Label(w.Namespace)) > 0 {
		problems = append(problems, fmt.Errorf("the webhooks' namespace %q is not a namespace name: give the one that the operator is deployed in", w.Namespace))
	}
	if target, err := url.Parse(w.URL); w.URL != "" &&
		(err != nil || target.Hostname() == "" || w.place().URL != "https://"+target.Host || !isPort(cmp.Or(target.Port(), "443"))) {
		problems = append(problems, fmt.Errorf("the webhook URL %q is not https://host:port: write it like https://dev.example.com:9443, with no path", w.URL))
	}
	if _, port, err := net.SplitHostPort(w.Address); w.Address != "" && (err != nil || !isPort(port)) {
		problems = append(problems, fmt.Errorf("the webhook address %q is not host:port: write it like :9443 or 127.0.0.1:9443", w.Address))
	}
	if _, err := watcher.ParseScope(w.exclusions()); err != nil {
		problems = append(problems, fmt.Errorf(`WithWebhookExemptions(%q) is not valid: give names or patterns like "kube-system" or "kube-*"`, w.Exempt))
	}
	if len(w.Exempt) > 0 && len(o.webhookCatalog().Admission(w.place())) == 0 {
		problems = append(problems, errors.New("WithWebhookExemptions has no effect without an admission handler: remove it"))
	}
	return errors.Join(problems...)
}

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port > 0
}
