package webhook

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/data/redact"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/registry/edit"
)

// Endpoints answer the API server.
type Endpoints struct {
	Catalog
	// Home is the namespace of a deployed operator.
	Home   string
	Client client.Client
	Log    logr.Logger
	// Await returns once admission handlers may be called.
	Await func(context.Context) error
	// Converting is told of each request to convert a kind.
	Converting func(schema.GroupKind)
}

// Register adds the endpoints to a server.
func (e *Endpoints) Register(server webhook.Server) {
	e.registerRaw(server)
	for _, h := range e.hooks() {
		handle := func(ctx context.Context, request admission.Request) admission.Response {
			r := &review{Endpoints: e, hook: h, request: request}
			r.log = e.Log.WithValues("kind", h.kind.GVK.Kind, "namespace", request.Namespace, "name", request.Name, "handler", h.ID)
			return r.answer(ctx)
		}
		server.Register(h.path(), &admission.Webhook{
			Handler:        admission.HandlerFunc(handle),
			LogConstructor: func(logr.Logger, *admission.Request) logr.Logger { return e.Log.V(2) },
		})
	}
	if len(e.Registry.Converted()) > 0 {
		server.Register(e.conversionPath(), http.HandlerFunc(e.serveConversion))
	}
}

// review is one admission request on its way through one handler.
type review struct {
	*Endpoints
	hook    hook
	request admission.Request
	log     logr.Logger
	// given is the *T that the handler got, and may have put secrets in.
	given any

	mu       sync.Mutex
	warnings []string
}

// refusal is a handler's verdict, as opposed to a failure to reach one.
type refusal struct{ message string }

func (r refusal) Error() string { return r.message }

func (r *review) answer(ctx context.Context) admission.Response {
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	patch, err := r.decide(ctx)
	response, secrets := admission.Allowed(""), r.secrets()
	if err != nil {
		message := redact.Cut(secrets.Hide(err.Error()))
		if panicked, ok := errors.AsType[*registry.PanicError](err); ok {
			r.log = r.log.WithValues("stack", panicked.Stack)
		}
		switch _, refused := errors.AsType[refusal](err); {
		case refused:
			r.log.V(1).Info("Request refused", "reason", message)
			response = admission.Denied(message)
		case r.hook.Review.FailOpen:
			r.log.Error(errors.New(message), "Admission handler failed; letting the request through")
			r.warn(r.hook.name + " was skipped: " + message)
		default:
			r.log.Error(errors.New(message), "Admission handler failed; refusing the request")
			response = admission.Denied(message)
		}
	} else if len(patch) > 0 {
		response.Patch, response.PatchType = []byte(jsondoc.Text(patch)), new(admissionv1.PatchTypeJSONPatch)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, warning := range r.warnings {
		response.Warnings = append(response.Warnings, oneLine(redact.Cut(secrets.Hide(warning))))
	}
	return response
}

// oneLine keeps the API server from dropping a warning for its control characters.
func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, unicode.IsControl), " ")
}

func (r *review) warn(message string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.warnings = append(r.warnings, message)
}

func (r *review) secrets() redact.Secrets {
	paths := redact.Paths(r.hook.kind.GVK, r.hook.kind.Sensitive)
	if len(paths) == 0 {
		return nil
	}
	changed, _ := r.hook.Codec.Encode(r.given)
	return redact.Collect(paths, jsondoc.Parse(string(r.request.Object.Raw)), jsondoc.Parse(string(r.request.OldObject.Raw)), changed)
}

func (r *review) decide(ctx context.Context) ([]operation, error) {
	h, text := r.hook, string(r.request.Object.Raw)
	if r.request.Operation == admissionv1.Delete {
		text = string(r.request.OldObject.Raw)
	}
	if concerned, err := r.concerns(text); !concerned {
		return nil, err
	}
	if err := r.Await(ctx); err != nil {
		return nil, err
	}
	if h.Cause == registry.Validate {
		decoded, err := h.Codec.Decode(text)
		if err != nil {
			return nil, err
		}
		return nil, r.call(ctx, decoded)
	}
	var verdict error
	sent := jsondoc.Parse(text)
	patch, err := edit.Patch(sent, h.Codec, func(decoded any) { verdict = r.call(ctx, decoded) })
	if verdict != nil {
		return nil, verdict
	}
	return operations("", sent, patch), err
}

// concerns repeats the tests that the API server makes, whose configuration may be
// another build's, and adds those that it cannot make.
func (r *review) concerns(text string) (bool, error) {
	h, request := r.hook, r.request
	if !slices.Contains(h.Review.Operations, request.Operation) || !r.serves(h.kind, request.Namespace) {
		return false, nil
	}
	parser := object.Parser{Operator: r.Operator, Kind: h.kind.GVK}
	subject, err := parser.Parse(text)
	if err != nil {
		return false, err
	}
	if h.kind.Selector != nil && !h.kind.Selector.Matches(labels.Set(subject.Labels())) {
		return false, nil
	}
	if request.Operation == admissionv1.Update {
		old, err := parser.Parse(string(request.OldObject.Raw))
		if err != nil || jsondoc.Equal(jsondoc.Parse(old.Essence()), jsondoc.Parse(subject.Essence())) {
			return false, err
		}
	}
	return h.Filter.Matches(subject, h.Codec)
}

// serves repeats namespaceCondition, which OLM leaves out of the configurations.
func (e *Endpoints) serves(kind *registry.Kind, namespace string) bool {
	return isNamespace(kind) || e.Scope.Contains(namespace) && (e.Home == "" || namespace != e.Home || !kube.IsBuiltIn(kind.GVK.Group))
}

func (r *review) call(ctx context.Context, decoded any) (err error) {
	defer registry.Recover("handler "+r.hook.ID, &err)
	r.given = decoded
	call := &registry.Review{
		Object: decoded, Operation: r.request.Operation, User: r.request.UserInfo, Log: r.log, Client: r.Client, Warn: r.warn,
		DryRun: r.request.DryRun != nil && *r.request.DryRun,
	}
	if call.DryRun {
		call.Client = client.NewDryRunClient(r.Client)
	}
	if call.Operation == admissionv1.Update {
		call.Old, _ = r.hook.Codec.Decode(string(r.request.OldObject.Raw)) // a broken object must stay mendable
	}
	switch err := r.hook.Decide(logr.NewContext(ctx, r.log), call); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("handler %s ran out of time: %w", r.hook.ID, err)
	default:
		return refusal{err.Error()}
	}
}
