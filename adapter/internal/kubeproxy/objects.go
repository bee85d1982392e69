package kubeproxy

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"
)

// maxBody bounds what is held in memory. A larger reply is passed on unread.
const maxBody = 16 << 20

// Fate is what a request did to an object.
type Fate int

// The fates.
const (
	// Exists is for an object that was read or written.
	Exists Fate = iota
	// CreatedByApply is for an object that server-side apply made, which Amend has not seen.
	CreatedByApply
	// Deleted is for an object of which only the UID may be known.
	Deleted
)

var requests = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

// amend lets Options.Amend change a request's object, and notes what the request is for.
func (p *Proxy) amend(w http.ResponseWriter, r *http.Request) (*http.Request, error) {
	info, err := requests.NewRequestInfo(r)
	if err != nil {
		return nil, err
	}
	isReview := info.APIGroup == "authentication.k8s.io" || info.APIGroup == "authorization.k8s.io"
	if !info.IsResourceRequest || info.Subresource != "" || isReview {
		return r, nil
	}
	r = r.WithContext(request.WithRequestInfo(r.Context(), info))
	if p.options.Amend == nil || info.Verb != "create" && info.Verb != "update" {
		return r, nil
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		return nil, fmt.Errorf("read the request, of at most %d bytes: %w", maxBody, err)
	}
	o, err := decode(body, r.Header.Get("Content-Type"))
	if err != nil {
		return nil, fmt.Errorf("read the request's object: %w", err)
	}
	if o.GetNamespace() == "" || info.Namespace == "" {
		o.SetNamespace(info.Namespace)
	}
	if info.APIGroup == "" && info.Resource == "namespaces" {
		o.SetNamespace("")
	}
	p.options.Amend(o, info.Verb == "update")
	if body, err = json.Marshal(o.Object); err != nil {
		return nil, err
	}
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	r.Header.Set("Content-Type", runtime.ContentTypeJSON)
	return r, nil
}

func decode(body []byte, contentType string) (o *unstructured.Unstructured, err error) {
	o = &unstructured.Unstructured{}
	switch {
	case strings.HasPrefix(contentType, runtime.ContentTypeProtobuf):
		typed, kind, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
		if err != nil {
			return nil, err
		}
		o.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
		o.SetGroupVersionKind(*kind)
		return o, err
	case strings.HasPrefix(contentType, runtime.ContentTypeYAML):
		if body, err = yaml.YAMLToJSON(body); err != nil {
			return nil, err
		}
	}
	return o, utiljson.Unmarshal(body, &o.Object)
}

// observe tells Options.Observe of the objects in a reply.
func (p *Proxy) observe(reply *http.Response) error {
	ctx := reply.Request.Context()
	info, isObject := request.RequestInfoFrom(ctx)
	if p.options.Observe == nil || !isObject || info.Verb == "watch" || reply.StatusCode/100 != 2 ||
		reply.Request.URL.Query().Get("dryRun") != "" || reply.Header.Get("Content-Type") != runtime.ContentTypeJSON {
		return nil
	}
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxBody))
	if err != nil {
		return err
	}
	reply.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(body), reply.Body), reply.Body}
	fate := Exists
	if strings.HasPrefix(info.Verb, "delete") {
		fate = Deleted
	} else if info.Verb == "patch" && reply.StatusCode == http.StatusCreated {
		fate = CreatedByApply
	}
	return p.report(ctx, body, fate)
}

func (p *Proxy) report(ctx context.Context, body []byte, fate Fate) error {
	decoded, _ := runtime.Decode(unstructured.UnstructuredJSONScheme, body) // nil if it was cut short
	switch o := decoded.(type) {
	case *unstructured.UnstructuredList:
		for i := range o.Items {
			if err := p.options.Observe(ctx, &o.Items[i], fate); err != nil {
				return err
			}
		}
	case *unstructured.Unstructured:
		if uid, isStatus, _ := unstructured.NestedString(o.Object, "details", "uid"); isStatus && o.GetKind() == "Status" {
			o.SetUID(types.UID(uid))
		}
		return p.options.Observe(ctx, o, fate)
	}
	return nil
}
