package operator

import "context"

func (r *runner) checkAtStart(context.Context) {}
