// Package dryrun is a connection on which the API server stores nothing. It makes each
// write a dry run, refuses the requests that have none, and notes what would have changed.
package dryrun

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/data/redact"
	"github.com/gopf-dev/gopf/internal/kube"
)

// host can never be resolved, so a client that leaves out our transport reaches nothing.
const host = "dry-run.invalid"

// Connection is safe for concurrent use.
type Connection struct {
	// Rest has the requests that name no other Journal.
	Rest Journal
	// Secrets has the values of the Secrets that were written, or read for any Journal.
	Secrets redact.Pool

	server    *url.URL
	userAgent string
	upstream  http.RoundTripper
	// custom holds the paths of the group versions that are known to come from CRDs.
	custom sync.Map
}

// Open makes a Connection. It sends nothing yet.
func Open(config *rest.Config) (*Connection, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	upstream, err := rest.TransportFor(config)
	return &Connection{server: server, userAgent: config.UserAgent, upstream: upstream}, err
}

// Close ends the idle connections to the server.
func (c *Connection) Close() { utilnet.CloseIdleConnectionsFor(c.upstream) }

// Config has neither the server's address nor credentials, so nothing that is made from it
// can write. journal, unless nil, has the requests whose context names none.
func (c *Connection) Config(journal *Journal) *rest.Config {
	return &rest.Config{
		Host: "https://" + host, UserAgent: c.userAgent, QPS: -1,
		WrapTransport: func(http.RoundTripper) http.RoundTripper { return transport{c, journal} },
	}
}

type transport struct {
	*Connection
	journal *Journal
}

// request is one request on its way, with its body read.
type request struct {
	*http.Request
	target
	body []byte
}

func (t transport) RoundTrip(original *http.Request) (*http.Response, error) {
	r := request{Request: original.Clone(original.Context()), target: parseTarget(original.URL.Path)}
	if original.Body != nil {
		var err error
		r.body, err = io.ReadAll(original.Body)
		if err = errors.Join(err, original.Body.Close()); err != nil {
			return nil, err
		}
	}
	named, _ := r.Context().Value(journalKey{}).(*Journal)
	named = cmp.Or(named, t.journal)
	journal := cmp.Or(named, &t.Rest)
	if why := t.refusal(r); why != "" {
		journal.refuse(fmt.Sprintf("%s %s: %s", r.Method, r.URL.Path, why))
		return failure(r, apierrors.NewForbidden(r.groupResource(), r.name, errors.New("a plan does not send this request, since "+why))), nil
	}
	switch {
	case !isRead(r):
		return t.write(r, journal)
	case named != nil:
		return t.read(r, journal)
	}
	return t.send(r)
}

func isRead(r request) bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }

var (
	// connecting subresources lead past the API server.
	connecting = []string{"exec", "attach", "portforward", "proxy"}
	// withDryRun are the subresources that are known to honour one.
	withDryRun = []string{"", "status", "scale", "finalize", "approval", "binding", "eviction", "ephemeralcontainers", "resize"}
)

// refusal says why a request might change something in spite of a dry run, or is "".
func (c *Connection) refusal(r request) string {
	switch clean := path.Clean(r.URL.Path); {
	case r.URL.Host != host || clean != r.URL.Path && clean+"/" != r.URL.Path:
		return "it may be for another server"
	case r.Header.Get("Upgrade") != "" || slices.Contains(connecting, r.subresource):
		return "it connects to a running program"
	case isRead(r):
		return ""
	case r.resource == "" || !slices.Contains(withDryRun, r.subresource):
		return "it has no dry run"
	case r.Method == http.MethodDelete && len(r.body) > 0 && r.decoded() == nil:
		return "its options cannot be read"
	case !kube.IsBuiltIn(r.group) && !c.isCustom(r):
		return "it may go to an extension API server, which may ignore a dry run"
	}
	return ""
}

// isCustom goes by the OpenAPI document, which, unlike CRDs and APIServices, every user may read.
func (c *Connection) isCustom(r request) bool {
	if _, known := c.custom.Load(r.groupPath); known {
		return true
	}
	document, _ := c.get(r, "/openapi/v3"+r.groupPath) // not to know is to refuse
	if jsondoc.Child(document, "info")["title"] != "Kubernetes CRD Swagger" {
		return false
	}
	c.custom.Store(r.groupPath, true)
	return true
}

// send is the only way to the server.
func (c *Connection) send(r request) (*http.Response, error) {
	out := r.Clone(r.Context())
	out.Host, out.URL.Scheme, out.URL.Host = "", c.server.Scheme, c.server.Host
	out.URL.Path, out.URL.RawPath = strings.TrimSuffix(c.server.Path, "/")+r.URL.Path, ""
	body := r.body
	if !isRead(r) {
		query := out.URL.Query()
		query.Set("dryRun", metav1.DryRunAll)
		out.URL.RawQuery = query.Encode()
	}
	// The server ignores the query of a deletion that has a body.
	if r.Method == http.MethodDelete && len(body) > 0 {
		body = []byte(jsondoc.Text(jsondoc.Merge(r.decoded(), jsondoc.Doc{"dryRun": []any{metav1.DryRunAll}})))
		out.Header.Set("Content-Type", runtime.ContentTypeJSON)
	}
	out.Body, out.GetBody, out.ContentLength = nil, nil, int64(len(body))
	if len(body) > 0 {
		out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		out.Body, _ = out.GetBody()
	}
	return c.upstream.RoundTrip(out)
}

// exchange is send for a reply that is read here too, and so has to be plain JSON.
func (c *Connection) exchange(r request) (*http.Response, jsondoc.Doc, error) {
	r.Request = r.Clone(r.Context())
	r.Header.Set("Accept", strings.ReplaceAll(cmp.Or(r.Header.Get("Accept"), runtime.ContentTypeJSON), runtime.ContentTypeProtobuf, runtime.ContentTypeJSON))
	r.Header.Del("Accept-Encoding")
	reply, err := c.send(r)
	if err != nil {
		return nil, nil, err
	}
	body, err := io.ReadAll(reply.Body)
	if err = errors.Join(err, reply.Body.Close()); err != nil {
		return nil, nil, err
	}
	reply.Body = io.NopCloser(bytes.NewReader(body))
	return reply, jsondoc.Parse(string(body)), nil
}

// ask sends a request of our own for the user of another, and returns the reply if it is a success.
func (c *Connection) ask(beside request, method, path string, query url.Values, contentType string, body []byte) (doc jsondoc.Doc, code int) {
	r := request{Request: beside.Clone(beside.Context()), body: body}
	r.Method, r.URL.Path, r.URL.RawQuery = method, path, query.Encode()
	r.Header.Del("Accept")
	r.Header.Set("Content-Type", contentType)
	reply, doc, err := c.exchange(r) //nolint:bodyclose // it is in memory
	switch {
	case err != nil:
		return nil, 0
	case !succeeded(reply):
		return nil, reply.StatusCode
	}
	return doc, reply.StatusCode
}

func (c *Connection) get(beside request, path string) (doc jsondoc.Doc, code int) {
	return c.ask(beside, http.MethodGet, path, nil, runtime.ContentTypeJSON, nil)
}

func succeeded(reply *http.Response) bool { return reply.StatusCode/100 == 2 }

// decoded is the body, whether it is JSON, YAML or protobuf, or nil.
func (r request) decoded() (doc jsondoc.Doc) {
	if !strings.HasPrefix(r.Header.Get("Content-Type"), runtime.ContentTypeProtobuf) {
		if text, err := yaml.YAMLToJSON(r.body); err == nil && bytes.HasPrefix(text, []byte("{")) {
			return jsondoc.Parse(string(text))
		}
	} else if typed, kind, err := scheme.Codecs.UniversalDeserializer().Decode(r.body, nil, nil); err == nil {
		typed.GetObjectKind().SetGroupVersionKind(*kind)
		doc, _ = jsondoc.From(typed) // built-in types encode
	}
	return doc
}

// answer is a reply that no server has sent.
func answer(r request, code int, content any) *http.Response {
	return &http.Response{
		StatusCode: code, Status: http.StatusText(code), Request: r.Request,
		Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}, Body: io.NopCloser(strings.NewReader(jsondoc.Text(content))), ContentLength: -1,
	}
}

func failure(r request, err *apierrors.StatusError) *http.Response {
	err.ErrStatus.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	return answer(r, int(err.ErrStatus.Code), err.ErrStatus)
}

// target is what a request's path names. It is empty for a path that names no resource.
type target struct {
	groupPath, group                       string
	namespace, resource, name, subresource string
}

func parseTarget(text string) (t target) {
	parts, prefix := strings.Split(strings.Trim(text, "/"), "/"), 2
	if parts[0] == "apis" {
		prefix = 3
	}
	if len(parts) <= prefix || parts[0] != "api" && parts[0] != "apis" {
		return t
	}
	if t.groupPath = "/" + strings.Join(parts[:prefix], "/"); parts[0] == "apis" {
		t.group = parts[1]
	}
	// A Namespace's own subresources look like resources in it.
	if parts = parts[prefix:]; parts[0] == "namespaces" && len(parts) > 2 && parts[2] != "status" && parts[2] != "finalize" {
		t.namespace, parts = parts[1], parts[2:]
	}
	parts = append(parts, "", "")
	t.resource, t.name, t.subresource = parts[0], parts[1], parts[2]
	return t
}

func (t target) groupResource() schema.GroupResource {
	return schema.GroupResource{Group: t.group, Resource: t.resource}
}
