package engine

import (
	"time"

	"github.com/gopf-dev/gopf/internal/engine/turns"
	"github.com/gopf-dev/gopf/internal/registry"
)

// claims lists the places that a call needs. The one for its rate comes first.
func (k *kind) claims(h *registry.Handler, decoded any) (claims []turns.Claim, err error) {
	limits := h.Limits
	if limits.Calls > 0 {
		claims = append(claims, turns.Claim{Name: "rate " + k.GVK.String() + " " + h.ID, Limit: 1})
	}
	if limits.Concurrency > 0 {
		claims = append(claims, turns.Claim{Name: "calls " + k.GVK.String() + " " + h.ID, Limit: limits.Concurrency})
	}
	if limits.TurnKey != nil {
		defer registry.Recover("the TakeTurns function of "+h.ID, &err)
		if key := limits.TurnKey(decoded); key != "" {
			claims = append(claims, turns.Claim{Name: "key " + key, Limit: 1})
		}
	}
	return claims, nil
}

// holdClaims returns the func that gives a call's places back when it ends. The
// place for its rate comes free by time instead.
func (k *kind) holdClaims(h *registry.Handler, claims []turns.Claim) (release func()) {
	keeper := k.engine.turns
	if h.Limits.Calls > 0 {
		rate := claims[0].Name
		time.AfterFunc(h.Limits.Per/time.Duration(h.Limits.Calls), func() { keeper.Release(rate) })
		claims = claims[1:]
	}
	return func() {
		for _, claim := range claims {
			keeper.Release(claim.Name)
		}
	}
}
