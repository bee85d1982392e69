// Package kube reads and patches objects as JSON text, so that nothing is decoded
// that need not be, and words the API server's refusals with their fixes.
package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

// requestTimeout bounds one request, so that a dead connection holds no worker for long.
const requestTimeout = 30 * time.Second

// Cluster is a connection to one API server.
type Cluster struct {
	rest         *rest.RESTClient
	fieldManager string
}

// Connect makes a Cluster. It sends nothing yet.
func Connect(config *rest.Config, httpClient *http.Client, fieldManager string) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.ContentType, config.AcceptContentTypes = "application/json", "application/json"
	config.NegotiatedSerializer = scheme.Codecs.WithoutConversion()
	config.GroupVersion = &schema.GroupVersion{Version: "v1"}
	// The writer reports pruned fields once, with the fix, rather than on every write.
	config.WarningHandler, config.WarningHandlerWithContext = nil, rest.NoWarnings{}
	if config.QPS == 0 && config.RateLimiter == nil {
		config.QPS = -1
	}
	// A timeout for whole requests would cut every watch.
	streaming := *httpClient
	streaming.Timeout = 0
	client, err := rest.RESTClientForConfigAndClient(config, &streaming)
	return &Cluster{rest: client, fieldManager: fieldManager}, err
}

// Ping checks that the server answers and accepts our credentials.
func (c *Cluster) Ping(ctx context.Context) error {
	_, err := do(ctx, c.rest.Get().AbsPath("/api").MaxRetries(0))
	return err
}

// Release is the API server's version as it gives it, such as "v1.29.4-eks-036c24b".
func (c *Cluster) Release(ctx context.Context) (string, error) {
	body, err := do(ctx, c.rest.Get().AbsPath("/version"))
	return gjson.GetBytes(body, "gitVersion").Str, err
}

func do(ctx context.Context, request *rest.Request) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	return result.Raw()
}

// receive is do for a reply that goes into a buffer that is used again. The timeout
// starts anew whenever bytes arrive, so that a slow link is no failure.
func receive(ctx context.Context, request *rest.Request, reply *bytes.Buffer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(requestTimeout, func() { cancel(context.DeadlineExceeded) })
	defer silence.Stop()
	reply.Reset()
	body, err := request.Stream(ctx)
	if err != nil {
		return err
	}
	_, err = reply.ReadFrom(patientReader{body, silence})
	return errors.Join(err, body.Close())
}

type patientReader struct {
	io.Reader
	silence *time.Timer
}

func (r patientReader) Read(into []byte) (int, error) {
	r.silence.Reset(requestTimeout)
	return r.Reader.Read(into)
}

// maxThrottles is how often a write waits as the server's fairness rules ask.
const maxThrottles = 10

// receiveWrite is receive without client-go's retries, which would keep every worker
// waiting through an outage. It does wait if the server is only busy.
func receiveWrite(ctx context.Context, request *rest.Request, reply *bytes.Buffer) error {
	for throttles := 0; ; throttles++ {
		err := receive(ctx, request.MaxRetries(0), reply)
		seconds, asked := apierrors.SuggestsClientDelay(err)
		if !asked || !apierrors.IsTooManyRequests(err) || throttles == maxThrottles {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(min(time.Duration(seconds)*time.Second, requestTimeout)):
		}
	}
}

// NotServedError says that the cluster has no such kind.
type NotServedError struct{ Kind schema.GroupVersionKind }

func (e *NotServedError) Error() string {
	return fmt.Sprintf("the cluster does not serve %s in %s: install its CRD, or correct the apiVersion and kind", e.Kind.Kind, e.Kind.GroupVersion())
}

// Discover looks a kind up. It asks for that one group, so that no other can get in the way.
func (c *Cluster) Discover(ctx context.Context, kind schema.GroupVersionKind) (*Resource, error) {
	body, err := do(ctx, c.rest.Get().AbsPath(groupPath(kind)))
	if apierrors.IsNotFound(err) {
		return nil, &NotServedError{kind}
	}
	var list metav1.APIResourceList
	if err == nil {
		err = json.Unmarshal(body, &list)
	}
	if err != nil {
		return nil, fmt.Errorf("look up %s in %s: %w", kind.Kind, kind.GroupVersion(), err)
	}
	for _, found := range list.APIResources {
		if found.Kind != kind.Kind || strings.Contains(found.Name, "/") {
			continue
		}
		resource := &Resource{Kind: kind, Plural: found.Name, ShortNames: found.ShortNames, Namespaced: found.Namespaced, cluster: c}
		for _, other := range list.APIResources {
			resource.HasStatus = resource.HasStatus || other.Name == found.Name+"/status"
		}
		return resource, nil
	}
	return nil, &NotServedError{kind}
}

// Versions lists those in which a group is served.
func (c *Cluster) Versions(ctx context.Context, group string) (versions []string, err error) {
	body, err := do(ctx, c.rest.Get().AbsPath("/apis", group))
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("look up %s: %w", group, err)
	}
	for _, version := range gjson.GetBytes(body, "versions.#.version").Array() {
		versions = append(versions, version.Str)
	}
	return versions, nil
}

func groupPath(kind schema.GroupVersionKind) string {
	if kind.Group == "" {
		return "/api/" + kind.Version
	}
	return "/apis/" + kind.Group + "/" + kind.Version
}

// Not client-go's own scheme, to which programs add their custom kinds.
var builtInGroups = sync.OnceValue(func() map[string]bool {
	types := runtime.NewScheme()
	utilruntime.Must(scheme.AddToScheme(types))
	groups := map[string]bool{"apiextensions.k8s.io": true, "apiregistration.k8s.io": true}
	for kind := range types.AllKnownTypes() {
		groups[kind.Group] = true
	}
	return groups
})

// IsBuiltIn reports whether a group is part of Kubernetes itself.
func IsBuiltIn(group string) bool { return builtInGroups()[group] }
