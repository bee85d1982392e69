package engine

import "github.com/gopf-dev/gopf/internal/plan"

// readKopf starts the ledger from Kopf's state, if the object has that and no ledger.
func (p *pass) readKopf() {}

// finishTakeover removes Kopf's state once ours is stored. It reports whether it wrote.
func (p *pass) finishTakeover(plan.Plan) (moved bool, err error) { return false, nil }
