package children

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/registry"
)

// A follower that is called more than burstCalls times without a pause is from then
// on poked once per slowPace. That ends any loop through objects that we do not write.
const (
	burstCalls = 50
	slowPace   = time.Second
)

// follower is one sync handler's standing interest in one parent's family.
type follower struct {
	families  *Families
	kind      *registry.Kind
	handler   *registry.Handler
	key       types.NamespacedName
	uid       types.UID
	interests []*interest
	// news counts the changes to related objects.
	news    int
	streaks map[ref]*streak
	// imposed holds, for a child whose lists the server itself reorders, the digest that it did so to.
	imposed map[ref]string
	// confirmed holds, for a plain child, a digest of the content that the server found to be as declared.
	confirmed map[ref]uint64

	calls    int
	lastCall time.Time
	delayed  bool
	// restless is the latest change to a related object in a burst, until warned is set.
	restless string
	warned   bool
}

// topic is a key under which a change finds those who may care: a parent, a name, a
// label in a namespace, or a whole namespace. The empty namespace is all of them.
type topic struct {
	parent          types.UID
	namespace, name string
	label, value    string
}

// interest is one subscription.
type interest struct {
	follower *follower
	store    *store
	topic    topic
	// selector narrows the topic, unless it is nil.
	selector labels.Selector
}

// follow starts a call's subscriptions afresh, with the parent's children.
func (f *Families) follow(parent Parent) *follower {
	f.mu.Lock()
	defer f.mu.Unlock()
	o := parent.Object
	name := ref{parent.Kind.GVK.GroupKind(), types.NamespacedName{Namespace: strings.Clone(o.Namespace), Name: strings.Clone(o.Name)}}
	at := slices.IndexFunc(f.followers[name], func(other *follower) bool { return other.handler == parent.Handler })
	if at < 0 {
		at = len(f.followers[name])
		f.followers[name] = append(f.followers[name], &follower{families: f, kind: parent.Kind, handler: parent.Handler, key: name.key})
	}
	follower := f.followers[name][at]
	if follower.uid != o.UID {
		follower.uid, follower.streaks, follower.imposed = types.UID(strings.Clone(string(o.UID))), nil, nil
	}
	follower.unsubscribe()
	follower.dropOldStreaks()
	for _, child := range parent.Handler.Children {
		follower.subscribe(f.children[child], topic{parent: follower.uid}, nil)
	}
	if time.Since(follower.lastCall) > 3*slowPace {
		follower.calls, follower.restless, follower.warned = 0, "", false
	}
	follower.calls, follower.lastCall = follower.calls+1, time.Now()
	return follower
}

func (f *follower) subscribe(s *store, about topic, selector labels.Selector) {
	i := &interest{f, s, about, selector}
	s.interests.add(about, i)
	f.interests = append(f.interests, i)
}

func (f *follower) unsubscribe() {
	for _, i := range f.interests {
		i.store.interests.remove(i.topic, i)
	}
	f.interests = nil
}

func (f *follower) poke() {
	wake := func() { f.families.options.Poke(f.kind, f.key, f.handler) }
	pause := slowPace - time.Since(f.lastCall)
	if f.calls <= burstCalls || pause <= 0 {
		wake()
	} else if !f.delayed {
		f.delayed = true
		time.AfterFunc(pause, func() {
			f.families.mu.Lock()
			defer f.families.mu.Unlock()
			f.delayed = false
			wake()
		})
	}
}

// topicsOfList files a list under a label that each of its objects must have, if there is one.
func topicsOfList(namespace string, selector labels.Selector) (topics []topic) {
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		if op := r.Operator(); op == selection.Equals || op == selection.DoubleEquals || op == selection.In {
			for _, value := range r.ValuesUnsorted() {
				topics = append(topics, topic{namespace: namespace, label: r.Key(), value: value})
			}
			return topics
		}
	}
	return []topic{{namespace: namespace}}
}

func topicsOf(m *member, objectLabels labels.Set) []topic {
	topics := []topic{{namespace: m.Namespace, name: m.Name}}
	if m.parent != "" {
		topics = append(topics, topic{parent: m.parent})
	}
	for _, namespace := range slices.Compact([]string{m.Namespace, ""}) {
		topics = append(topics, topic{namespace: namespace})
		for label, value := range objectLabels {
			topics = append(topics, topic{namespace: namespace, label: label, value: value})
		}
	}
	return topics
}

// notify pokes all but one of those who care about any of an object's versions.
func (s *store) notify(except *follower, versions ...*member) {
	if len(s.interests) == 0 {
		return
	}
	concerned := map[*follower]bool{}
	for _, m := range versions {
		if m == nil {
			continue
		}
		objectLabels := labels.Set(m.Labels())
		for _, about := range topicsOf(m, objectLabels) {
			for i := range s.interests.at(about) {
				if i.follower != except && i.covers(m, objectLabels) {
					concerned[i.follower] = concerned[i.follower] || m.parent != i.follower.uid
				}
			}
		}
	}
	for follower, isNews := range concerned {
		if isNews {
			follower.news++
			if follower.calls > burstCalls && !follower.warned {
				follower.restless = s.describeChange(versions)
			}
		}
		follower.poke()
	}
}

func (i *interest) covers(m *member, objectLabels labels.Set) bool {
	if i.topic.parent != "" {
		id := m.Annotation(i.store.families.marks.declaredBy)
		return id == "" || answersTo(i.follower.handler, id) || i.follower.kind.Handler(id) == nil
	}
	// The parent's edits call the handler anyway, and its own status must not.
	return m.UID != i.follower.uid && (i.selector == nil || i.selector.Matches(objectLabels))
}

func answersTo(h *registry.Handler, id string) bool {
	return h.ID == id || slices.Contains(h.Formerly, id)
}
