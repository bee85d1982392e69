package faultproxy

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Request is the record of one request. Treat its maps and Body as read-only.
type Request struct {
	Method string
	Path   string
	Query  url.Values
	Header http.Header
	Body   []byte
	// Status is the code sent to the client: 0 until then, or if the reply was lost.
	Status int
}

// String gives the request in one line, for a test's failure message.
func (r Request) String() string {
	return fmt.Sprintf("%s %s %d", r.Method, &url.URL{Path: r.Path, RawQuery: r.Query.Encode()}, r.Status)
}

// IsWrite reports whether the request asks for a change, whatever the answer was.
// A dry run is not a write.
func (r Request) IsWrite() bool {
	switch r.Method {
	case http.MethodPost, http.MethodPut, http.MethodPatch:
		return !r.Query.Has("dryRun")
	case http.MethodDelete:
		return !r.Query.Has("dryRun") && len(deleteOptions(r.Body).DryRun) == 0
	default:
		return false
	}
}

// IsWatch reports whether the request opens a watch.
func (r Request) IsWatch() bool { return isWatch(r.Method, r.Query) }

func isWatch(method string, query url.Values) bool {
	return method == http.MethodGet && (query.Get("watch") == "true" || query.Get("watch") == "1")
}

// deleteOptions reads the options that clients send as the body of a DELETE.
// A body that cannot be read has none.
func deleteOptions(body []byte) (opts metav1.DeleteOptions) {
	message, isProtobuf := bytes.CutPrefix(body, []byte(protobufMagic))
	if !isProtobuf {
		_ = json.Unmarshal(body, &opts)
		return opts
	}
	var envelope runtime.Unknown
	if envelope.Unmarshal(message) == nil {
		_ = opts.Unmarshal(envelope.Raw)
	}
	return opts
}

// Requests returns every request so far, intercepted or not, in order of arrival.
func (p *Proxy) Requests() []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := make([]Request, len(p.requests))
	for i, r := range p.requests {
		all[i] = *r
	}
	return all
}

type requestKey struct{}

// Describe returns the record of a request that an [Interceptor] was given. Use
// it to look at the body without consuming it.
func Describe(r *http.Request) Request {
	described, _ := r.Context().Value(requestKey{}).(Request)
	return described
}

// record logs r, and returns the writer and request to serve it with.
func (p *Proxy) record(w http.ResponseWriter, r *http.Request) (http.ResponseWriter, *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler) // the client has gone
	}
	entry := Request{Method: r.Method, Path: r.URL.Path, Query: r.URL.Query(), Header: r.Header.Clone(), Body: body}
	r = r.WithContext(context.WithValue(r.Context(), requestKey{}, entry))
	r.Body = io.NopCloser(bytes.NewReader(body))

	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = append(p.requests, &entry)
	return &statusWriter{ResponseWriter: w, proxy: p, entry: &entry}, r
}

// statusWriter puts the status code in the log before the client can see it.
type statusWriter struct {
	http.ResponseWriter
	proxy *Proxy
	entry *Request
}

func (w *statusWriter) note(code int) {
	w.proxy.mu.Lock()
	defer w.proxy.mu.Unlock()
	if w.entry.Status < http.StatusOK {
		w.entry.Status = code
	}
}

func (w *statusWriter) WriteHeader(code int) {
	w.note(code)
	w.ResponseWriter.WriteHeader(code)
}

func (w *statusWriter) Write(data []byte) (int, error) {
	w.note(http.StatusOK)
	return w.ResponseWriter.Write(data)
}

func (w *statusWriter) Flush() {
	w.note(http.StatusOK)
	_ = http.NewResponseController(w.ResponseWriter).Flush() // the next write reports it
}
