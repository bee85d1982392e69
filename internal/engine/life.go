package engine

import (
	"reflect"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/engine/writer"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
)

// life is one object, from its creation to its deletion: a name and a UID.
type life struct {
	key types.NamespacedName

	// The kind's lock guards these.

	// object is the newest known version, from the watch or from our own requests.
	object *object.Object
	// fetched is when a request brought object, or 0 if the watch has.
	fetched time.Duration
	// previous is an ended life of the same name that a pass has yet to see to.
	previous *life
	calling  *call
	more     *lifeExtras
	// selected is unset for an object that has left the kind's selector.
	selected bool
	// missing is set once a request finds the object gone. The life stays until
	// the watch agrees, so that late events cannot bring it back.
	missing bool
	// ended is set once the object is out of sight, and deleted if that is why.
	ended, deleted bool
	// overlooked is set if the server deleted the object in spite of our finalizer.
	overlooked bool
	// settled is set by a pass that left nothing to do, unless it was stirred meanwhile.
	settled, stirred bool
	visiting         bool
	// inherited is set if the object was there before this process began to work.
	inherited bool
	// suspect is set if the version may be of an object that is long gone.
	suspect bool
	// backlog is set for an object of a listing until someone changes it.
	backlog bool

	// The pass has these to itself.

	verified bool
	// seen is the last version that a pass has taken into account.
	seen    *object.Object
	memory  plan.Memory
	writes  writer.Memory
	unsaved *pass
	counted []gauge
}

// lifeExtras is what most objects never need. The kind's lock guards it.
type lifeExtras struct {
	events []event
	// announced is the version of the newest event.
	announced string
	// ownWrites are our writes whose events are yet to be handled.
	ownWrites []ownWrite
	daemons   []*call
	pokes     []*registry.Handler
	memos     map[reflect.Type]any
	// deleted lists the delete handlers without a finalizer that are through.
	deleted []*registry.Handler
	// unfinished has the delete handlers seen to since the object went, and says
	// which of them hold back those that come after.
	unfinished map[string]bool
}

func newLife(o *object.Object) *life {
	return &life{key: types.NamespacedName{Namespace: strings.Clone(o.Namespace), Name: strings.Clone(o.Name)}}
}

func (l *life) rare() *lifeExtras {
	if l.more == nil {
		l.more = &lifeExtras{}
	}
	return l.more
}

// interrupt cancels the calls that the object's state has overtaken.
func (l *life) interrupt() {
	over := l.missing || l.ended
	if !over && !l.object.Deleting {
		return
	}
	if c := l.calling; c != nil {
		h := c.handler
		goesOn := h.Cause&(registry.Event|registry.Delete) != 0 || h.WhileDeleting && c.seen.Deleting && !over
		if !goesOn || over && h.HoldsFinalizer() && !l.overlooked {
			c.cancel(errDeleted)
		}
	}
	if l.more != nil {
		for _, daemon := range l.more.daemons {
			daemon.cancel(errDeleted)
		}
	}
}

// epoch is what life.fetched counts from.
var epoch = time.Now()
