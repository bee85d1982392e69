package preview

import (
	"context"
	"slices"

	"github.com/gopf-dev/gopf/internal/engine/plan"
)

// foresee brings the graph to where the deployment would leave it. A dependent then goes on
// once its target would be ready, and a target once its dependents would be gone.
func (p *preview) foresee(ctx context.Context) {
	for waiting, before := p.linked, -1; len(waiting) != before && ctx.Err() == nil; {
		before = len(waiting)
		waiting = slices.DeleteFunc(waiting, func(s *subject) bool {
			silent := *s
			silent.found = nil
			c := newCourse(p, &silent)
			c.run(ctx)
			end := c.latest.Load()
			p.foreseen.See(s.kind.registered, end, end.Deleting && len(end.Finalizers()) == 0)
			return c.rest.Settled
		})
	}
}

// needsForeseen reports whether a call would come only after a target has become ready.
func (c *course) needsForeseen(start *plan.Start) bool {
	if len(start.Handler.Requires) == 0 || start.Object.Deleting {
		return false
	}
	self := plan.Ref{Kind: c.kind.registered, Key: start.Object.Key()}
	targets, _ := plan.TargetsOf(self.Kind, start.Object) // a failure has ended the course
	return slices.ContainsFunc(targets, func(target plan.Ref) bool {
		return c.preview.foreseen.Target(self, target).Ready && !c.preview.present.Target(self, target).Ready
	})
}
