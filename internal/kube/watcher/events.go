package watcher

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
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

// events decodes a watch's body.
type events struct {
	body    io.ReadCloser
	lines   *bufio.Reader
	options *Options
	silence *time.Timer
	cancel  context.CancelFunc
	// listing is set until a streamed listing ends, and listed counts its objects.
	listing bool
	listed  int
}

func openEvents(ctx context.Context, s *stream, options metav1.ListOptions) (*events, error) {
	ctx, cancel := context.WithCancel(ctx)
	silence := time.AfterFunc(silenceLimit, cancel)
	body, err := s.resource.Watch(ctx, s.namespace, options)
	if err != nil {
		silence.Stop()
		cancel()
		return nil, err
	}
	return &events{body: body, lines: bufio.NewReaderSize(body, 32<<10), options: &s.feed.watcher.options, silence: silence, cancel: cancel, listing: s.streaming}, nil
}

func (e *events) Decode() (watch.EventType, runtime.Object, error) {
	e.silence.Reset(silenceLimit)
	line, err := e.nextLine()
	e.silence.Stop()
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
	if e.listing = e.listing && eventType != watch.Bookmark; e.listing {
		o = e.options.shrunk(o, e.listed)
		e.listed++
	}
	return eventType, &item{o}, nil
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
