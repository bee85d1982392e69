package watcher

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"

	"github.com/gopf-dev/gopf/internal/object"
)

// silenceLimit is how long a watch may say nothing before it is opened anew. The
// server sends a bookmark about once a minute. HTTP/2's pings find a dead
// connection sooner, but not one behind a proxy or over HTTP/1.
const silenceLimit = 90 * time.Second

// listingSilence is how long a streamed listing may pause before the server is taken not to stream them.
const listingSilence = 10 * time.Second

var errUnfinished = errors.New("the streamed listing was not finished") // the reflector then lists

// events decodes a watch's body.
type events struct {
	*stream
	body    io.ReadCloser
	lines   *bufio.Reader
	options *Options
	// opened is when the watch was asked for, and lasts how long for.
	opened time.Time
	lasts  time.Duration
	// silence sets silent, and ends the watch.
	silence *time.Timer
	silent  atomic.Bool
	cancel  context.CancelFunc
	// listing is set until a streamed listing ends, and count counts its objects.
	listing bool
	count   int
	// newest, unless nil, is a version that no object of the listing can be past.
	newest *string
}

func openEvents(ctx context.Context, s *stream, options metav1.ListOptions) (_ *events, err error) {
	e := &events{
		stream: s, options: &s.feed.watcher.options, listing: s.streaming,
		opened: time.Now(), lasts: time.Duration(ptr.Deref(options.TimeoutSeconds, 0)) * time.Second,
	}
	ctx, e.cancel = context.WithCancel(ctx)
	e.silence = time.AfterFunc(silenceLimit, func() { e.silent.Store(true); e.cancel() })
	defer e.silence.Stop()
	if e.body, err = s.resource.Watch(ctx, s.namespace, options); err != nil {
		e.cancel()
		return nil, err
	}
	e.lines = bufio.NewReaderSize(e, 32<<10)
	return e, nil
}

// Read times the silence between bytes, so that a large event may take its time on a slow link.
func (e *events) Read(into []byte) (int, error) {
	limit := silenceLimit
	if e.listing {
		limit = listingSilence
	}
	e.silence.Reset(limit)
	n, err := e.body.Read(into)
	// A watch that has merely been quiet, or has had its time, was not cut off.
	if e.silence.Stop(); n > 0 || e.silent.Load() || errors.Is(err, io.EOF) && time.Since(e.opened) >= e.lasts {
		e.hear()
	}
	return n, err
}

// Decode passes over what a streamed listing has for others, which the reflector would hold until its end.
func (e *events) Decode() (watch.EventType, runtime.Object, error) {
	for {
		if eventType, next, err := e.decode(); next != nil || err != nil {
			return eventType, next, err
		}
	}
}

func (e *events) decode() (watch.EventType, runtime.Object, error) {
	line, err := e.nextLine()
	switch {
	case err == nil:
	case !e.listing:
		return "", nil, io.EOF // however the stream broke, resuming it is the answer
	case e.silent.Load():
		return "", nil, e.stopStreaming()
	default:
		return "", nil, errUnfinished
	}
	eventType, body := split(line)
	switch eventType {
	case "":
		return "", nil, errors.New("the watch sent something that is not an event")
	case watch.Error:
		status := &metav1.Status{}
		return eventType, status, json.Unmarshal(body, status)
	case watch.Added, watch.Modified, watch.Deleted, watch.Bookmark:
	}
	o, err := e.options.Parser.ParseBytes(body)
	if err != nil {
		return "", nil, fmt.Errorf("read a watch event: %w", err)
	}
	switch {
	case !e.listing:
	case eventType == watch.Bookmark && o.Annotation(metav1.InitialEventsAnnotationKey) != "":
		e.listing = false
	case eventType != watch.Added || e.isPastTheListing(o): // changes and plain bookmarks come only after a listing's end
		return "", nil, e.stopStreaming()
	case !e.keeps(o):
		return "", nil, nil
	default:
		o = e.options.shrunk(o, e.count)
		e.count++
	}
	return eventType, &item{o}, nil
}

// isPastTheListing tells a long listing from a kind whose objects are made without a pause.
func (e *events) isPastTheListing(o *object.Object) bool {
	if e.newest == nil && time.Since(e.opened) > listingSilence {
		if present, err := e.resource.Version(e.ctx, e.namespace); err == nil {
			e.newest = &present
		}
	}
	return e.newest != nil && object.Precedes(*e.newest, o.ResourceVersion)
}

// stopStreaming deals with a server that ignores sendInitialEvents, and so never ends the listing.
func (e *events) stopStreaming() error {
	if !e.feed.pagesOnly.Swap(true) {
		e.options.Log.Info("The API server did not finish a streamed listing; listing in pages from now on")
	}
	return errUnfinished
}

// nextLine returns a line that is good until the next call.
func (e *events) nextLine() ([]byte, error) {
	line, err := e.lines.ReadSlice('\n')
	if !errors.Is(err, bufio.ErrBufferFull) {
		return line, err
	}
	head := bytes.Clone(line)
	line, err = e.lines.ReadBytes('\n')
	return append(head, line...), err
}

func split(line []byte) (watch.EventType, []byte) {
	name := object.Member(line, "type")
	// The API server's own layout spares a pass over the object.
	rest, usual := bytes.CutPrefix(line[min(len(`{"type":`)+len(name), len(line)):], []byte(`,"object":`))
	body, closed := bytes.CutSuffix(rest, []byte("}\n"))
	if !usual || !closed {
		body = object.Member(line, "object")
	}
	return knownType(bytes.Trim(name, `"`)), body
}

func knownType(name []byte) watch.EventType {
	for _, known := range [...]watch.EventType{watch.Modified, watch.Added, watch.Deleted, watch.Bookmark, watch.Error} {
		if string(known) == string(name) {
			return known
		}
	}
	return ""
}

func (e *events) Close() {
	e.silence.Stop()
	e.cancel()
	_ = e.body.Close() // nothing more is wanted from it
}
