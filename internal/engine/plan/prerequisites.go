package plan

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/engine/draft"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// Ref names an object of a registered kind.
type Ref struct {
	Kind *registry.Kind
	Key  types.NamespacedName
}

func (r Ref) String() string { return r.Kind.GVK.Kind + " " + strings.TrimPrefix(r.Key.String(), "/") }

// Target is an object that another requires. UID is empty if there is none.
type Target struct {
	Ref
	UID                           types.UID
	Ready, Deleting, HasFinalizer bool
	// Cycle leads from the target back to the dependent, if it is not ready and requires that.
	Cycle []Ref
}

// Dependent is an object that has our finalizer, and requires a target.
type Dependent struct {
	Ref
	UID types.UID
	// Deletable is set if the target owns it, and it is not being deleted yet.
	Deletable bool
}

// Availability is the state of a registry.Dependency.
type Availability int32

// The availabilities.
const (
	Unchecked Availability = iota
	Available
	Unavailable
)

// Others answers for what lies beyond one object. Its methods do no I/O.
type Others interface {
	// CanCall reports whether the caches that a handler needs are filled for an object.
	CanCall(*registry.Handler, *object.Object) bool
	Availability(*registry.Dependency) Availability
	// Target is not known until its kind has been listed.
	Target(dependent, target Ref) (_ Target, known bool)
	Dependents(target Ref) []Dependent
}

// TargetsOf gives an object's target for each of its kind's Requirements. The name of one may be empty.
func TargetsOf(kind *registry.Kind, o *object.Object) (targets []Ref, err error) {
	defer registry.Recover("the Requires function", &err)
	var decoded any
	var codec *registry.Codec
	for _, r := range kind.Requirements() {
		if r.Codec != codec {
			if decoded, err = r.Codec.DecodeObject(o); err != nil {
				return nil, err
			}
			codec = r.Codec
		}
		targets = append(targets, Ref{r.Target, types.NamespacedName{Namespace: strings.Clone(o.Namespace), Name: r.Name(decoded)}})
	}
	return targets, nil
}

// Obstacle is something beyond the object that a handler has to wait for. The zero Obstacle is none.
type Obstacle struct {
	// Message says what, for Ready.
	Message string
	// Dependency is set if it is one.
	Dependency *registry.Dependency
	// Unsure is set if it is not known yet whether there is an obstacle. Nothing is written for that.
	Unsure bool
}

func (o Obstacle) exists() bool { return o.Message != "" || o.Unsure }

func (s *step) ref() Ref { return Ref{s.kind.Kind.Kind, s.base().Key()} }

// obstacles has an entry for each handler, or is nil if the kind has no prerequisites.
func (s *step) obstacles() (all []Obstacle) {
	if !s.kind.hasPrerequisites || s.presence != Present {
		return nil
	}
	dependents := s.dependentsObstacle()
	for _, h := range s.kind.Handlers {
		obstacle := dependents
		if h.Cause != registry.Delete && h.Hold == nil {
			obstacle = Obstacle{}
		}
		if !obstacle.exists() && !s.isEnding() {
			obstacle = s.targetObstacle(h)
		}
		if !obstacle.exists() {
			obstacle = s.dependencyObstacle(h)
			// A resource is asked once, since a thing that is retained or was never made needs nothing outside.
			if h.Resource != nil && s.isEnding() && !obstacle.Unsure && !s.memory.Slot(h).needsOutside {
				obstacle = Obstacle{}
			}
		}
		all = append(all, obstacle)
	}
	return all
}

// Obstacles is Input.Obstacles for an object that no operator has in hand.
func Obstacles(kind *Kind, o *object.Object, facts Object, others Others) []Obstacle {
	life := &Life{work: &work{draft: draft.Open(kind.Kind, o, nil, &draft.Memory{}), facts: facts}}
	return (&step{Life: life, World: World{Others: others}, kind: kind}).obstacles()
}

func (s *step) isEnding() bool {
	return s.base().Deleting || s.work.draft.Ledger != nil && s.work.draft.Ledger.Leaving
}

func (s *step) dependencyObstacle(h *registry.Handler) Obstacle {
	for _, d := range h.Dependencies {
		switch s.Others.Availability(d) {
		case Unchecked:
			return Obstacle{Dependency: d, Unsure: true}
		case Unavailable:
			return Obstacle{Dependency: d, Message: "waits for " + d.Name + ", which is down"}
		case Available:
		}
	}
	return Obstacle{}
}

// targets lists a handler's, and reports whether they are all known.
func (s *step) targets(h *registry.Handler) (targets []Target, known bool) {
	for i, r := range s.kind.requirements {
		if ref := s.work.facts.Targets[i]; ref.Key.Name != "" && slices.Contains(h.Requires, r) {
			target, known := s.Others.Target(s.ref(), ref)
			if !known {
				return nil, false
			}
			targets = append(targets, target)
		}
	}
	return targets, true
}

func (s *step) isAdmitted(t Target) bool {
	return s.work.draft.Ledger != nil && slices.Contains(s.work.draft.Ledger.Admitted, t.UID)
}

func (s *step) targetObstacle(h *registry.Handler) Obstacle {
	targets, known := s.targets(h)
	for _, t := range targets {
		var why string
		switch {
		case t.UID == "":
			why = "does not exist"
		case t.Deleting && s.isAdmitted(t): // it waits for this object
			continue
		case t.Deleting || t.UID == s.work.refusedBy:
			why = "is being deleted"
		case t.Ready:
			continue
		case t.Cycle != nil:
			why = "is in a cycle of requirements: " + s.ref().String()
			for _, ref := range t.Cycle {
				why += " -> " + ref.String()
			}
		default:
			why = "is not ready"
		}
		return Obstacle{Message: "waits for " + t.String() + ", which " + why}
	}
	return Obstacle{Unsure: !known}
}

// seekAdmission asks the server for each target once, after the finalizer is stored. A
// target lists its dependents after its deletion has begun, so one of the two sees the
// other. The answer is stored before the call, so that a dependent without it has made nothing.
func (s *step) seekAdmission(h *registry.Handler, next Plan) progress {
	d := s.work.draft
	if len(h.Requires) == 0 || d.Ledger == nil || s.isEnding() {
		return finished
	}
	targets, _ := s.targets(h)
	for _, t := range targets {
		stored := d.Found().Ledger
		switch guarded := t.HasFinalizer && d.HasFinalizer(); {
		case !guarded:
			s.admit(t)
		case !s.isAdmitted(t):
			return s.ask(reading, CheckTarget{t})
		case h.Resource != nil && d.Ledger.Record(h.ID).Resource.Stage == ledger.Unmade: // it is stored with the attempt to make the thing
		case stored == nil || !slices.Contains(stored.Admitted, t.UID):
			return s.commit(s.ready(next))
		}
	}
	return finished
}

func (s *step) targetChecked(t Target, admits bool) {
	if admits {
		s.admit(t)
	} else {
		s.work.refusedBy = t.UID
	}
}

// admit also drops the targets that the object no longer names.
func (s *step) admit(t Target) {
	if t.UID == "" || s.isAdmitted(t) {
		return
	}
	l := s.work.draft.Ledger
	l.Admitted, l.Requiring = append(s.targetsWhere(s.isAdmitted), t.UID), l.Requiring || len(s.kind.requirements) == 1
}

// excludeTargets tells the targets that are being deleted, and that the object has not used, not to wait for it.
func (s *step) excludeTargets() {
	if l := s.work.draft.Ledger; l != nil && l.Requiring && s.work.draft.HasFinalizer() && !s.isEnding() {
		l.Excluded = s.targetsWhere(func(t Target) bool {
			return !s.isAdmitted(t) && (t.Deleting || t.UID == s.work.refusedBy || slices.Contains(l.Excluded, t.UID))
		})
	}
}

func (s *step) targetsWhere(chosen func(Target) bool) (uids []types.UID) {
	for _, ref := range s.work.facts.Targets {
		if ref.Key.Name == "" {
			continue
		}
		if t, _ := s.Others.Target(s.ref(), ref); t.UID != "" && chosen(t) && !slices.Contains(uids, t.UID) {
			uids = append(uids, t.UID)
		}
	}
	return uids
}

func (s *step) awaitsDependents() bool {
	return s.kind.Required && s.work.draft.HasFinalizer() && IsGoing(s.kind.Kind.Kind, s.base(), s.work.draft.Found().Ledger)
}

// IsGoing reports whether an object, with its stored ledger, is on its way to being cleaned up.
func IsGoing(kind *registry.Kind, o *object.Object, stored *ledger.Ledger) bool {
	return o.Deleting || kind.Unmatched == registry.CleanUpAndRelease && stored != nil && stored.Leaving
}

// announceLeaving is finished unless a target that has stopped matching has yet to store
// that. To its dependents, that is what the deletion timestamp is otherwise.
func (s *step) announceLeaving(next Plan) progress {
	if d := s.work.draft; s.kind.Required && d.HasFinalizer() && !s.awaitsDependents() && IsGoing(s.kind.Kind.Kind, s.base(), d.Ledger) {
		return s.commit(s.ready(next))
	}
	return finished
}

func (s *step) dependents() []Dependent {
	if known := s.Others.Dependents(s.ref()); len(known) > 0 {
		return known
	}
	return s.work.unseenDependents
}

func (s *step) dependentsObstacle() Obstacle {
	if !s.awaitsDependents() {
		return Obstacle{}
	}
	if dependents := s.dependents(); len(dependents) > 0 {
		return Obstacle{Message: "waits for the deletion of " + dependents[0].String() + ", which requires this object"}
	}
	return Obstacle{}
}

// clearDependents is finished once the clean-up of a target may begin, or has to wait
// for its dependents. It deletes those that the target owns, which the garbage
// collector would do only after the target.
func (s *step) clearDependents() progress {
	if !s.awaitsDependents() {
		if s.extras != nil { // an object that was released can come back
			s.extras.census = censusNotTaken
		}
		return finished
	}
	w, dependents := s.work, s.dependents()
	cascades := s.base().Deleting && !slices.Contains(s.base().Finalizers(), metav1.FinalizerOrphanDependents)
	for _, dependent := range dependents {
		if cascades && dependent.Deletable && !slices.Contains(w.deletedDependents, dependent.UID) {
			w.deletedDependents, w.fruitless = append(w.deletedDependents, dependent.UID), 0
			return s.ask(reading, DeleteDependent{dependent, s.base().UID})
		}
	}
	if len(dependents) > 0 || s.rare().census == censusClear {
		return finished
	}
	return s.ask(reading, CountDependents{Target{Ref: s.ref(), UID: s.base().UID}, s.extras.census == censusFoundSome})
}

// census is what the server has said of a target's dependents.
type census uint8

const (
	censusNotTaken census = iota
	censusFoundSome
	censusClear
)

func (s *step) dependentsCounted(found []Dependent) {
	if s.work.unseenDependents, s.extras.census = found, censusClear; len(found) > 0 {
		s.extras.census = censusFoundSome
	}
}

// isUnadmitted reports whether nothing has been done for the object yet, and nothing
// can be until an obstacle goes. It then needs no finalizer, and may simply be deleted.
func (p *planner) isUnadmitted() bool {
	begun := func(r ledger.Record) bool {
		return r.State != ledger.Idle && r.State != ledger.Owed || len(r.Steps) > 0 || r.Resource.Stage != "" && r.Resource.Stage != ledger.Unmade
	}
	if p.Obstacles == nil || p.Object.HasFinalizer || p.Ledger.Created || slices.ContainsFunc(p.Ledger.Records, begun) {
		return false
	}
	first := registry.Timer | registry.Resume | registry.Sync | registry.Daemon
	if p.anyMatch(func(h *registry.Handler) bool { return h.Cause == registry.Create }) {
		first = registry.Create
	}
	obstructed := false
	for i, h := range p.Kind.Handlers {
		if h.Cause&first != 0 && p.Object.Matches[i] {
			if !p.Obstacles[i].exists() && len(h.After) == 0 {
				return false
			}
			obstructed = obstructed || p.Obstacles[i].exists()
		}
	}
	return obstructed
}
