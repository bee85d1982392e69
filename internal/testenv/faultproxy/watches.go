package faultproxy

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"sync"
)

// HoldWatches keeps back the events of all watches, open or yet to come, and
// delivers them in order on release. Holds may overlap; the last release counts.
func (p *Proxy) HoldWatches() (release func()) {
	all := p.watches
	all.change(func() { all.holds++ })
	return sync.OnceFunc(func() { all.change(func() { all.holds-- }) })
}

// CutWatches ends the open watches as a server does when it times them out, and
// drops their held events. A client resumes from the last event that it got.
func (p *Proxy) CutWatches() { p.watches.endAll(cut) }

// ExpireWatches ends the open watches with a 410 Gone event, and drops their held
// events. A client has to list again.
func (p *Proxy) ExpireWatches() { p.watches.endAll(expired) }

type watchState int

const (
	flowing watchState = iota
	expired            // the 410 event is still to be sent
	cut
)

// watches is the set of open watches. One lock guards it and all of them.
type watches struct {
	changed *sync.Cond
	active  map[*watch]struct{}
	holds   int
}

func newWatches() *watches {
	return &watches{changed: sync.NewCond(&sync.Mutex{}), active: map[*watch]struct{}{}}
}

func (all *watches) change(fn func()) {
	all.changed.L.Lock()
	defer all.changed.L.Unlock()
	fn()
	all.changed.Broadcast()
}

func (all *watches) open() *watch {
	w := &watch{all: all}
	all.change(func() { all.active[w] = struct{}{} })
	return w
}

func (all *watches) forget(w *watch) {
	all.change(func() { delete(all.active, w) })
}

func (all *watches) endAll(state watchState) {
	all.change(func() {
		for w := range all.active {
			w.state = state
		}
		clear(all.active)
	})
}

// A watch is the body of a watch response. It queues whole events, so that it
// can end between two of them, and so that the server never sees a slow reader.
type watch struct {
	all      *watches
	upstream io.Closer
	format   streamFormat

	state   watchState
	queue   [][]byte
	end     error        // why the server's stream ended; reported after the queue
	sending bytes.Reader // the rest of the event being read
}

// attach puts w in the place of the response's body.
func (w *watch) attach(resp *http.Response) error {
	if resp.StatusCode != http.StatusOK {
		return nil
	}
	w.upstream, w.format = resp.Body, formatOf(resp)
	next := w.format.events(resp.Body)
	resp.Body, resp.ContentLength = w, -1
	resp.Header.Del("Content-Length")
	go w.pump(next)
	context.AfterFunc(resp.Request.Context(), func() { w.all.change(func() { w.state = cut }) })
	return nil
}

func (w *watch) pump(next func() ([]byte, error)) {
	for {
		event, err := next()
		if err != nil {
			w.all.change(func() { w.end = err })
			return
		}
		w.all.change(func() { w.queue = append(w.queue, event) })
	}
}

func (w *watch) Read(p []byte) (int, error) {
	if w.sending.Len() == 0 {
		event, err := w.next()
		if err != nil {
			return 0, err
		}
		w.sending.Reset(event)
	}
	return w.sending.Read(p)
}

func (w *watch) next() ([]byte, error) {
	w.all.changed.L.Lock()
	defer w.all.changed.L.Unlock()
	for {
		switch {
		case w.state == cut:
			return nil, io.EOF
		case w.state == expired:
			w.state = cut
			return w.format.errorEvent(failure(http.StatusGone, "too old resource version: "+injected))
		case len(w.queue) > 0 && w.all.holds == 0:
			event := w.queue[0]
			w.queue = w.queue[1:]
			return event, nil
		case len(w.queue) == 0 && w.end != nil:
			return nil, w.end
		}
		w.all.changed.Wait()
	}
}

func (w *watch) Close() error { return w.upstream.Close() }
