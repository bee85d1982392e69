package modelserver

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/status"
)

// Fault is what becomes of a write.
type Fault int

// The faults.
const (
	NoFault Fault = iota
	// Unavailable, Denied and TooLarge writes are refused with 503, 403 and 413.
	Unavailable
	Denied
	TooLarge
	// Invalid writes are refused as by the kind's schema.
	Invalid
	// LostReply writes are carried out, and the connection then breaks.
	LostReply
	// Overtaken writes meet a conflict, because someone else changes the status first.
	Overtaken
)

// Write is a request to change an object.
type Write struct {
	Key
	Status, DryRun bool
	// Before is the stored object, and After what the write would make of it.
	Before, After jsondoc.Doc
}

// Connection is one process's way to a Server.
type Connection struct {
	*Server
	// Alive ends when the process dies. Nothing gets through from then on.
	Alive context.Context
	// Down, if set, says whether to answer every request with 503.
	Down func() bool
	// Judge, if set, is asked about each write whose resource version is the present
	// one, and Stored is told of each that has been carried out. They must not call the Server.
	Judge  func(Write) Fault
	Stored func(write Write, version string)
	// Behind, if set, runs after each such write and before its reply. It may call the Server.
	Behind func(Write)
}

// Config leads to the Connection.
func (c *Connection) Config() *rest.Config {
	return &rest.Config{Host: "127.0.0.1", Transport: c, QPS: -1}
}

var errBroken = errors.New("the connection is broken")

// RoundTrip answers a request.
func (c *Connection) RoundTrip(r *http.Request) (*http.Response, error) {
	if c.Alive.Err() != nil {
		return nil, errBroken
	}
	if r.Context().Err() != nil {
		return nil, r.Context().Err()
	}
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body) // it is in memory
	}
	path, ours := strings.CutPrefix(r.URL.Path, "/apis/"+APIVersion)
	parts := strings.Split(strings.TrimPrefix(path, "/namespaces/"+Namespace)+"///", "/")
	at := slices.IndexFunc(c.kinds, func(kind string) bool { return plural(kind) == parts[1] })
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.Down != nil && c.Down():
		return refusal(http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable, nil), nil
	case strings.Contains(path, "/events"):
		return reply(http.StatusCreated, jsondoc.Doc{"apiVersion": "v1", "kind": "Event"}), nil
	case ours && path == "":
		return reply(http.StatusOK, c.discovery()), nil
	case !ours || at < 0:
		return refusal(http.StatusNotFound, metav1.StatusReasonNotFound, nil), nil
	}
	switch key := (Key{c.kinds[at], parts[2]}); {
	case r.URL.Query().Has("watch"):
		return c.watch(r, key.Kind), nil
	case key.Name == "":
		return reply(http.StatusOK, c.page(key.Kind, r.URL.Query())), nil
	case c.objects[key] == nil:
		return refusal(http.StatusNotFound, metav1.StatusReasonNotFound, &metav1.StatusDetails{Name: key.Name}), nil
	case r.Method == http.MethodGet:
		return reply(http.StatusOK, c.objects[key]), nil
	default:
		return c.write(r, Write{Key: key, Status: parts[3] == "status", DryRun: r.URL.Query().Has("dryRun"), Before: c.objects[key]}, jsondoc.Parse(string(body)))
	}
}

// page continues from a position, so its objects must not change during a listing.
func (s *Server) page(kind string, query url.Values) jsondoc.Doc {
	from, _ := strconv.Atoi(query.Get("continue"))
	limit, _ := strconv.Atoi(query.Get("limit"))
	items, metadata := s.list(kind)[from:], jsondoc.Doc{"resourceVersion": strconv.Itoa(len(s.history))}
	if 0 < limit && limit < len(items) {
		items, metadata["continue"] = items[:limit], strconv.Itoa(from+limit)
	}
	return jsondoc.Doc{"metadata": metadata, "items": items}
}

func plural(kind string) string { return strings.ToLower(kind) + "s" }

func (s *Server) discovery() (list metav1.APIResourceList) {
	for _, kind := range s.kinds {
		for _, name := range []string{plural(kind), plural(kind) + "/status"} {
			list.APIResources = append(list.APIResources, metav1.APIResource{Name: name, Kind: kind, Namespaced: true})
		}
	}
	return list
}

func (c *Connection) write(r *http.Request, w Write, patch jsondoc.Doc) (*http.Response, error) {
	if version := accessor(patch).GetResourceVersion(); version != "" && version != accessor(w.Before).GetResourceVersion() {
		return refusal(http.StatusConflict, metav1.StatusReasonConflict, nil), nil
	}
	if r.Method == http.MethodPut {
		patch = status.Diff(w.Before, patch)
	}
	if !w.Status {
		delete(patch, "status")
	} else if patch = (jsondoc.Doc{"status": patch["status"]}); patch["status"] == nil {
		patch = nil
	}
	w.After = jsondoc.Merge(w.Before, patch)
	fault := NoFault
	if c.Judge != nil {
		fault = c.Judge(w)
	}
	switch fault {
	case Unavailable:
		return refusal(http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable, nil), nil
	case Denied:
		return refusal(http.StatusForbidden, metav1.StatusReasonForbidden, nil), nil
	case TooLarge:
		return refusal(http.StatusRequestEntityTooLarge, metav1.StatusReasonRequestEntityTooLarge, nil), nil
	case Invalid:
		return refusal(http.StatusUnprocessableEntity, metav1.StatusReasonInvalid, &metav1.StatusDetails{Causes: []metav1.StatusCause{{Field: "status"}}}), nil
	case Overtaken:
		c.update(w.Key, jsondoc.Merge(w.Before, jsondoc.Doc{"status": jsondoc.Doc{"overtaken": accessor(w.Before).GetResourceVersion()}}))
		return refusal(http.StatusConflict, metav1.StatusReasonConflict, nil), nil
	case NoFault, LostReply:
	}
	answer := w.After
	if !w.DryRun {
		if answer = c.update(w.Key, w.After); c.Stored != nil {
			c.Stored(w, accessor(answer).GetResourceVersion())
		}
	}
	if c.Behind != nil && !w.DryRun {
		c.mu.Unlock()
		c.Behind(w)
		c.mu.Lock()
	}
	if fault == LostReply || c.Alive.Err() != nil {
		return nil, errBroken
	}
	if strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadata") {
		answer = jsondoc.Doc{"kind": "PartialObjectMetadata", "metadata": answer["metadata"]}
	}
	return reply(http.StatusOK, answer), nil
}

func reply(code int, body any) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(jsondoc.Text(body)))}
}

func refusal(code int32, reason metav1.StatusReason, details *metav1.StatusDetails) *http.Response {
	return reply(int(code), metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: code, Reason: reason, Message: string(reason), Details: details,
	})
}

func (c *Connection) watch(r *http.Request, kind string) *http.Response {
	next, _ := strconv.Atoi(r.URL.Query().Get("resourceVersion"))
	var first []event
	if r.URL.Query().Has("sendInitialEvents") {
		next = len(c.history)
		for _, item := range c.list(kind) {
			first = append(first, event{watch.Added, item})
		}
		first = append(first, event{watch.Bookmark, jsondoc.Doc{"kind": kind, "metadata": jsondoc.Doc{
			"resourceVersion": strconv.Itoa(next), "annotations": jsondoc.Doc{metav1.InitialEventsAnnotationKey: "true"},
		}}})
	}
	body, sink := io.Pipe()
	go c.stream(r.Context(), sink, kind, first, next, c.cuts)
	return &http.Response{StatusCode: http.StatusOK, Body: body}
}

func (c *Connection) stream(ctx context.Context, sink *io.PipeWriter, kind string, events []event, next, cuts int) {
	defer func() { _ = sink.Close() }() // it never fails
	defer context.AfterFunc(ctx, func() {
		_ = sink.Close()
		c.mu.Lock()
		defer c.mu.Unlock()
		c.changed.Broadcast()
	})()
	for open := true; open; {
		for _, e := range events {
			if e.Object["kind"] == kind && json.NewEncoder(sink).Encode(e) != nil {
				return
			}
		}
		c.mu.Lock()
		for next >= len(c.history) && c.cuts == cuts && ctx.Err() == nil {
			c.changed.Wait()
		}
		events, next, open = c.history[min(next, len(c.history)):], len(c.history), c.cuts == cuts && ctx.Err() == nil && c.Alive.Err() == nil
		c.mu.Unlock()
	}
}
