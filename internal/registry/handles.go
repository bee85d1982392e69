package registry

// Package handler's types embed these, so that packages beside it can reach what is
// behind them, and no method is exported for that.

// ScopeHandle is behind a handler.Kind.
type ScopeHandle struct{ scope *Scope }

// CallHandle is behind a handler.Request.
type CallHandle struct{ call *Call }

// HandleOfScope wraps a Scope.
func HandleOfScope(s *Scope) ScopeHandle { return ScopeHandle{s} }

// HandleOfCall wraps a Call.
func HandleOfCall(c *Call) CallHandle { return CallHandle{c} }

func (h ScopeHandle) heldScope() *Scope { return h.scope }
func (h CallHandle) heldCall() *Call    { return h.call }

// ScopeOf returns what is behind a handler.Kind.
func ScopeOf(kind interface{ heldScope() *Scope }) *Scope { return kind.heldScope() }

// CallOf returns what is behind a handler.Request, or nil if no operator made it.
func CallOf(request interface{ heldCall() *Call }) *Call { return request.heldCall() }
