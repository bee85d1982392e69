package watcher

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/tidwall/gjson"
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
	parser  object.Parser
	silence *time.Timer
	cancel  context.CancelFunc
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
	return &events{body, bufio.NewReaderSize(body, 32<<10), s.feed.watcher.options.Parser, silence, cancel}, nil
}

func (e *events) Decode() (watch.EventType, runtime.Object, error) {
	e.silence.Reset(silenceLimit)
	line, err := e.lines.ReadString('\n')
	e.silence.Stop()
	if err != nil {
		return "", nil, io.EOF // however the stream broke, resuming it is the answer
	}
	var eventType watch.EventType
	var body string
	gjson.Parse(line).ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "type":
			eventType = knownType(value.Str)
		case "object":
			body = value.Raw
		}
		return true
	})
	switch eventType {
	case "":
		return "", nil, errors.New("the watch sent something that is not an event")
	case watch.Error:
		status := &metav1.Status{}
		return eventType, status, json.Unmarshal([]byte(body), status)
	case watch.Added, watch.Modified, watch.Deleted, watch.Bookmark:
	}
	o, err := e.parser.Parse(body)
	if err != nil {
		return "", nil, fmt.Errorf("read a watch event: %w", err)
	}
	return eventType, &item{o}, nil
}

// knownType returns the constant, which unlike name does not keep the line alive.
func knownType(name string) watch.EventType {
	for _, known := range [...]watch.EventType{watch.Modified, watch.Added, watch.Deleted, watch.Bookmark, watch.Error} {
		if string(known) == name {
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
