package external_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/handler/external"
)

type database struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Name   string `json:"name"`
		ID     string `json:"id"`
		Size   int    `json:"size"`
		Adopt  bool   `json:"adopt"`
		Retain bool   `json:"retain"`
	} `json:"spec"`
}

type (
	request = handler.Request[database]
	found   = external.Found[state]
)

type state struct {
	Size int `json:"size"`
}

// traits say how an outside system works.
type traits struct {
	// tags says that things keep an owner tag.
	tags bool
	// serverIDs says that a thing's id is not its name, and named that it has a name at all.
	serverIDs, named bool
	onlyByID         bool
	// renames says that Update can change a name.
	renames bool
	// lag is how long a new thing cannot be seen.
	lag time.Duration
}

type thing struct {
	id, name, tag, busy string
	size                int
	visible             time.Time
	// holder is the name of the object that made or adopted it, or "" for a stranger.
	holder string
}

// mishap is what becomes of one call of the outside system.
type mishap int

const (
	noMishap mishap = iota
	failure
	lostReply
	crashBefore
	crashAfter
)

// outside is a model of a system that keeps things.
type outside struct {
	traits

	mu     sync.Mutex
	things []*thing
	serial int
	// mishaps befall the next calls, and calls lists them all.
	mishaps []mishap
	calls   []string
	keys    []string
	// ignoresUpdates has Update succeed and change nothing.
	ignoresUpdates bool
	// check, if set, is told of each change before it is made.
	check func(action string, by *database, it *thing)
	// story is for the message of a failure.
	story strings.Builder
}

func (o *outside) record(what ...any) {
	fmt.Fprintln(&o.story, time.Now().Format(time.TimeOnly), fmt.Sprint(what...))
}

var errOutside = errors.New("the outside system failed")

// process is what a call needs to know of the operator that makes it.
type process struct {
	alive context.Context
	kill  func()
}

func (o *outside) call(p process, what string, do func() error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if p.alive.Err() != nil {
		return p.alive.Err()
	}
	mishap := noMishap
	if len(o.mishaps) > 0 {
		mishap, o.mishaps = o.mishaps[0], o.mishaps[1:]
	}
	o.calls = append(o.calls, what)
	err := errOutside
	if mishap != failure && mishap != crashBefore {
		err = do()
	}
	o.record("    ", what, ": mishap ", mishap, ", ", err)
	switch mishap {
	case noMishap:
		return err
	case crashBefore, crashAfter:
		p.kill()
	case failure, lostReply:
	}
	return errOutside
}

func (o *outside) where(chosen func(*thing) bool) *thing {
	if at := slices.IndexFunc(o.things, chosen); at >= 0 {
		return o.things[at]
	}
	return nil
}

func (o *outside) add(it thing) *thing {
	o.serial++
	if it.id = it.name; o.serverIDs {
		it.id = fmt.Sprint("id-", o.serial)
	}
	o.things = append(o.things, &it)
	return &it
}

func (o *outside) isTaken(name string) bool {
	return o.named && o.where(func(it *thing) bool { return it.name == name }) != nil
}

func (o *outside) drop(id string) {
	o.things = slices.DeleteFunc(o.things, func(it *thing) bool { return it.id == id })
}

func (o *outside) tagOf(r *request) string {
	if o.tags {
		return external.Owner(r)
	}
	return ""
}

func (o *outside) change(action string, r *request, it *thing) {
	if o.keys = append(o.keys, r.IdempotencyKey()); o.check != nil {
		o.check(action, r.Object, it)
	}
}

func (o *outside) resource(p process) external.Resource[database, state] {
	resource := external.Resource[database, state]{
		OnlyByID: o.onlyByID,
		ID:       func(db *database) string { return db.Spec.ID },
		Adopt:    func(db *database) bool { return db.Spec.Adopt },
		Retain:   func(db *database) bool { return db.Spec.Retain },
		Observe: func(_ context.Context, r *request, id string) (seen *found, _ error) {
			err := o.call(p, fmt.Sprintf("Observe %s %s", r.Object.Name, id), func() error {
				seen = o.observe(r, id)
				return nil
			})
			return seen, err
		},
		Create: func(_ context.Context, r *request) (id string, _ error) {
			err := o.call(p, "Create "+r.Object.Name, func() error {
				if o.isTaken(r.Object.Spec.Name) {
					return external.ErrExists
				}
				o.change("Create", r, nil)
				id = o.add(thing{name: r.Object.Spec.Name, tag: o.tagOf(r), size: r.Object.Spec.Size, visible: time.Now().Add(o.lag), holder: r.Object.Name}).id
				return nil
			})
			if err != nil {
				return "", err
			}
			return id, nil
		},
		Update: func(_ context.Context, r *request, seen *found) error {
			return o.call(p, fmt.Sprintf("Update %s %s", r.Object.Name, seen.ID), func() error { return o.update(r, seen.ID) })
		},
		Delete: func(_ context.Context, r *request, seen *found) error {
			return o.call(p, fmt.Sprintf("Delete %s %s", r.Object.Name, seen.ID), func() error {
				if it := o.where(func(it *thing) bool { return it.id == seen.ID }); it != nil {
					o.change("Delete", r, it)
					o.drop(it.id)
				}
				return nil
			})
		},
	}
	if o.named {
		resource.Name = func(db *database) string { return db.Spec.Name }
	}
	return resource
}

func (o *outside) observe(r *request, id string) *found {
	it := o.where(func(it *thing) bool {
		switch {
		case time.Now().Before(it.visible):
			return false
		case id != "":
			return it.id == id || o.named && !o.onlyByID && it.name == id
		case o.onlyByID:
			panic("Observe was called without an id")
		case o.named:
			return it.name == r.Object.Spec.Name
		}
		return it.tag == external.Owner(r)
	})
	if it == nil {
		return nil
	}
	seen := &found{ID: it.id, Owner: it.tag, State: state{it.size}, Busy: it.busy}
	if it.size != r.Object.Spec.Size {
		seen.Drift = []string{"size"}
	}
	return seen
}

func (o *outside) update(r *request, id string) error {
	it := o.where(func(it *thing) bool { return it.id == id })
	if it == nil {
		return errOutside
	}
	if o.change("Update", r, it); o.ignoresUpdates {
		return nil
	}
	it.size, it.tag = r.Object.Spec.Size, o.tagOf(r)
	if o.renames && !o.isTaken(r.Object.Spec.Name) {
		if it.name = r.Object.Spec.Name; !o.serverIDs {
			it.id = it.name
		}
	}
	return nil
}

func (o *outside) with(fn func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	fn()
}
