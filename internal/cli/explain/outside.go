package explain

import (
	"fmt"

	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/engine/requires"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

func (e *explanation) findObstacles(kind *plan.Kind) []plan.Obstacle {
	if e.around == nil {
		return nil
	}
	found := plan.Obstacles(kind, e.object, e.facts, requires.Alone{Graph: e.around})
	e.obstacles = map[*registry.Handler]string{}
	for i, obstacle := range found {
		e.obstacles[e.kind.Handlers[i]] = obstacle.Message
	}
	return found
}

// isObstructed goes by the obstacle alone for a sync handler, since only the process knows when that is due.
func (e *explanation) isObstructed(s plan.Standing) bool {
	return s.Phase == plan.Obstructed || s.Handler.Cause == registry.Sync && s.Phase == plan.Settled && e.obstacles[s.Handler] != ""
}

// dependencies names what a handler may be waiting for, unseen by us.
func (e *explanation) dependencies(s plan.Standing) (lines []string) {
	if s.Unfinished() || s.Handler.Cause == registry.Sync && s.Phase == plan.Settled {
		for _, d := range s.Handler.Dependencies {
			lines = append(lines, "not called while "+d.Name+" is down; see Ready and the log")
		}
	}
	return lines
}

var stages = map[ledger.Stage]string{
	"":              "nothing is stored of it, so an earlier build may have made it",
	ledger.Unmade:   "none has been made or adopted",
	ledger.Creating: "an attempt to make it has begun, and it has not been seen since",
	ledger.Owned:    "owned",
	ledger.Missing:  "missing",
	ledger.Unknown:  "it may have been made, and its id is unknown",
}

// thing gives the state of a resource's thing.
func (e *explanation) thing(s plan.Standing) []string {
	record := s.Record.Resource
	if s.Handler.Resource == nil || s.Phase == plan.Unmatched && record.ID == "" {
		return nil
	}
	text := "its thing: " + stages[record.Stage]
	if record.ID != "" {
		text += fmt.Sprintf(", id %q", record.ID)
	}
	if record.Name != "" && record.Name != record.ID {
		text += fmt.Sprintf(", name %q", record.Name)
	}
	return []string{e.safe(text), "owner tag: " + s.Handler.OwnerTag(e.operator, e.kind.GVK.GroupKind(), e.object.Key())}
}
