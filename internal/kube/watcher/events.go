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

	"github.com/gopf-dev/gopf/internal/object"
)

// silenceLimit is how long a watch may say nothing before it is opened anew. The
// server sends a bookmark about once a minute. HTTP/2's pings find a dead
// connection sooner, but not one behind a proxy or over HTTP/1.
const silenceLimit = 90 * time.Second

const (
	// listingSilence is how long a streamed listing may pause before the server is taken not to stream them.
	listingSilence = 10 * time.Second
	// quietResume is how long a resumed watch may say nothing before the server's version is checked.
	quietResume = 3 * time.Second
)

// events decodes a watch's body.
type events struct {
	body    io.ReadCloser
	lines   *bufio.Reader
	feed    *feed
	options *Options
	// doubt, if set, runs unless an event comes first.
	doubt *time.Timer
	// silence sets silent, and ends the stream.
	silence *time.Timer
	silent  *atomic.Bool
	cancel  context.CancelFunc
	// listing is set until a streamed listing ends, and listed counts its objects.
	listing bool
	listed  int
}

func openEvents(ctx context.Context, s *stream, options metav1.ListOptions) (*events, error) {
	ctx, cancel := context.WithCancel(ctx)
	silent := &atomic.Bool{}
	silence := time.AfterFunc(silenceLimit, func() { silent.Store(true); cancel() })
	body, err := s.resource.Watch(ctx, s.namespace, options)
	if err != nil {
		silence.Stop()
		cancel()
		return nil, err
	}
	return &events{body: body, lines: bufio.NewReaderSize(body, 32<<10), feed: s.feed, options: &s.feed.watcher.options, silence: silence, silent: silent, cancel: cancel, listing: s.streaming}, nil
}

func (e *events) Decode() (watch.EventType, runtime.Object, error) {
	limit := silenceLimit
	if e.listing {
		limit = listingSilence
	}
	e.silence.Reset(limit)
	line, err := e.nextLine()
	if e.silence.Stop(); e.silent.Load() && e.listing {
		e.stopStreaming()
	}
	if e.doubt != nil {
		e.doubt.Stop()
	}
	if err != nil {
		return "", nil, io.EOF // however the stream broke, resuming it is the answer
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
	case eventType == watch.Added:
		o = e.options.shrunk(o, e.listed)
		e.listed++
	case o.Annotation(metav1.InitialEventsAnnotationKey) != "":
		e.listing = false
	case eventType != watch.Bookmark: // changes come only after a listing's end
		e.stopStreaming()
		return "", nil, io.EOF
	}
	return eventType, &item{o}, nil
}

// stopStreaming deals with a server that ignores sendInitialEvents, and so never ends the listing.
func (e *events) stopStreaming() {
	if !e.feed.pagesOnly.Swap(true) {
		e.options.Log.Info("The API server did not finish a streamed listing; listing in pages from now on")
	}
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
