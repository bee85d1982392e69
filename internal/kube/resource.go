package kube

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/tidwall/gjson"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/object"
)

// Resource is a kind as the cluster serves it.
type Resource struct {
	Kind       schema.GroupVersionKind
	Plural     string
	ShortNames []string
	Namespaced bool
	// HasStatus is set if status is written through its own endpoint.
	HasStatus bool

	cluster *Cluster
}

func (r *Resource) at(request *rest.Request, namespace string) *rest.Request {
	return request.AbsPath(groupPath(r.Kind)).NamespaceIfScoped(namespace, r.Namespaced && namespace != "").Resource(r.Plural)
}

// InVersion returns the same resource in another version of its kind.
func (r *Resource) InVersion(version string) *Resource {
	other := *r
	other.Kind.Version = version
	return &other
}

// namesObject tells a 404 for an object from one for its whole kind.
func namesObject(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && !apierrors.IsUnexpectedServerError(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Name != ""
}

// Get reads the current state of one object.
func (r *Resource) Get(ctx context.Context, key types.NamespacedName) (string, error) {
	body, err := do(ctx, r.at(r.cluster.rest.Get(), key.Namespace).Name(key.Name))
	if apierrors.IsNotFound(err) && !namesObject(err) {
		return "", &NotServedError{r.Kind}
	}
	return string(body), r.explain(err, "get", "", key.Namespace)
}

// GetByListing is Get with only the permission to list.
func (r *Resource) GetByListing(ctx context.Context, key types.NamespacedName) (string, error) {
	text, err := r.List(ctx, key.Namespace, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", key.Name).String()})
	found := gjson.Get(text, "items.0")
	if err == nil && !found.Exists() {
		err = apierrors.NewNotFound(schema.GroupResource{Group: r.Kind.Group, Resource: r.Plural}, key.Name)
	}
	return found.Raw, err
}

// Patch is a JSON merge patch to one object.
type Patch struct {
	Key types.NamespacedName
	// Subresource is "status" or empty.
	Subresource string
	Body        string
	DryRun      bool
	// Whole says that Body is the whole object instead, to be sent by PUT.
	Whole bool
	// OnlyMetadata asks for a PartialObjectMetadata in reply.
	OnlyMetadata bool
}

var replies = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Patch sends a patch and returns the object as it then is.
func (r *Resource) Patch(ctx context.Context, patch Patch, parser object.Parser) (*object.Object, error) {
	if problems := append(rest.IsValidPathSegmentName(patch.Key.Namespace), rest.IsValidPathSegmentName(patch.Key.Name)...); len(problems) > 0 {
		return nil, fmt.Errorf("%q is not the name of an object: %s", patch.Key, problems[0])
	}
	// In one piece, since a request joins and cleans its pieces anew each time it needs its URL.
	path := groupPath(r.Kind)
	if r.Namespaced {
		path += "/namespaces/" + patch.Key.Namespace
	}
	path = strings.TrimSuffix(path+"/"+r.Plural+"/"+patch.Key.Name+"/"+patch.Subresource, "/")
	var request *rest.Request
	if patch.Whole {
		request = r.cluster.rest.Put()
	} else {
		request = r.cluster.rest.Patch(types.MergePatchType)
	}
	if patch.OnlyMetadata {
		request.SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json")
	}
	request.AbsPath(path).Param("fieldManager", r.cluster.fieldManager).Param("fieldValidation", metav1.FieldValidationIgnore).Body([]byte(patch.Body))
	if patch.DryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	reply := replies.Get().(*bytes.Buffer)
	defer replies.Put(reply)
	if err := receiveWrite(ctx, request, reply); err != nil {
		return nil, r.explain(err, "patch", patch.Subresource, patch.Key.Namespace)
	}
	return parser.ParseBytes(reply.Bytes())
}

func (r *Resource) collection(namespace string, options metav1.ListOptions) *rest.Request {
	return r.at(r.cluster.rest.Get(), namespace).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

// List reads a list, or one page of it. An empty namespace means all.
func (r *Resource) List(ctx context.Context, namespace string, options metav1.ListOptions) (string, error) {
	var page bytes.Buffer
	err := r.listInto(ctx, namespace, options, &page)
	return page.String(), err
}

// listInto spares the server the work of compressing the page, and goes on for as
// long as bytes keep coming. After an error, page has those that came.
func (r *Resource) listInto(ctx context.Context, namespace string, options metav1.ListOptions, page *bytes.Buffer) error {
	return r.explain(receive(ctx, r.collection(namespace, options).SetHeader("Accept-Encoding", "identity"), page), "list", "", namespace)
}

// Each passes every object of a namespace, or of all, to a function. It is a consistent read, in pages.
func (r *Resource) Each(ctx context.Context, namespace string, parser object.Parser, each func(*object.Object)) error {
	var page bytes.Buffer
	var pager Pager
	for options := (metav1.ListOptions{}); ; {
		if err := pager.Fetch(ctx, r, namespace, options, &page); err != nil {
			return err
		}
		if err := parser.ParseItems(page.Bytes(), each); err != nil {
			return err
		}
		if options.Continue = gjson.GetBytes(object.Member(page.Bytes(), "metadata"), "continue").Str; options.Continue == "" {
			return nil
		}
	}
}

// Delete asks for the deletion of one version of an object, and of what it owns after it.
func (r *Resource) Delete(ctx context.Context, key types.NamespacedName, version string) error {
	options := jsondoc.Doc{"propagationPolicy": metav1.DeletePropagationBackground, "preconditions": jsondoc.Doc{"resourceVersion": version}}
	_, err := do(ctx, r.at(r.cluster.rest.Delete(), key.Namespace).Name(key.Name).Body([]byte(jsondoc.Text(options))))
	return r.explain(err, "delete", "", key.Namespace)
}

// Version is the server's present resource version, by a consistent read.
func (r *Resource) Version(ctx context.Context, namespace string) (string, error) {
	page, err := r.List(ctx, namespace, metav1.ListOptions{Limit: 1})
	return strings.Clone(gjson.Get(page, "metadata.resourceVersion").Str), err
}

// Watch opens a stream of events, one to a line.
func (r *Resource) Watch(ctx context.Context, namespace string, options metav1.ListOptions) (io.ReadCloser, error) {
	options.Watch = true
	stream, err := r.collection(namespace, options).Stream(ctx)
	return stream, r.explain(err, "watch", "", namespace)
}

func (r *Resource) explain(err error, verb, subresource, namespace string) error {
	if !LacksPermission(err) {
		return err
	}
	what := schema.GroupResource{Group: r.Kind.Group, Resource: strings.TrimSuffix(r.Plural+"/"+subresource, "/")}
	where := "in a ClusterRole"
	if namespace != "" && r.Namespaced {
		where = "in namespace " + namespace
	}
	return fmt.Errorf("no permission to %s %s (kind %s): grant the operator the verb %q on it %s: %w", verb, what, r.Kind.Kind, verb, where, err)
}

// byAuthorizer is how the authorizer's refusal begins. Admission's may quote such a text, but not begin with it.
var byAuthorizer = regexp.MustCompile(`^((\S+ ("[^"]*" )?is )?forbidden: )?User .+ cannot \S+ (resource|path) `)

// LacksPermission tells a refusal by the authorizer from one by admission, which
// has the same status code.
func LacksPermission(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsForbidden(status) && byAuthorizer.MatchString(status.ErrStatus.Message)
}

// BreaksSchema tells a refusal by validation, which names a field, from one by admission.
// A webhook may name a field too, but the server puts the webhook's name first.
func BreaksSchema(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsInvalid(status) && status.ErrStatus.Details != nil && !strings.HasPrefix(status.ErrStatus.Message, "admission webhook ") &&
		slices.ContainsFunc(status.ErrStatus.Details.Causes, func(cause metav1.StatusCause) bool { return cause.Field != "" })
}

// IsTooLarge reports whether a write failed for the size of the object.
func IsTooLarge(err error) bool {
	if err == nil {
		return false
	}
	text := err.Error()
	return apierrors.IsRequestEntityTooLargeError(err) ||
		strings.Contains(text, "request is too large") || strings.Contains(text, "message larger than max") ||
		apierrors.IsInvalid(err) && strings.Contains(text, "metadata.annotations: Too long")
}

// IsRefusal reports whether the server would refuse the same content again.
func IsRefusal(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || IsTooLarge(err) ||
		apierrors.IsForbidden(err) && !LacksPermission(err) && !strings.HasSuffix(err.Error(), stillStarting)
}

// stillStarting is how admission refuses every write until its caches are filled.
const stillStarting = "not yet ready to handle request"
