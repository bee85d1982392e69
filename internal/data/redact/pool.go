package redact

import (
	"slices"
	"sync"
)

// Pool gathers the secrets of many objects. What it costs to search a text does not grow
// with their number. The zero Pool is ready, and safe for concurrent use.
type Pool struct {
	mu    sync.RWMutex
	known map[string]bool
	// lengths are those of the secrets, by their first bytes.
	lengths map[string][]int
}

// Add puts secrets in the pool, as Collect or Of has given them.
func (p *Pool) Add(secrets Secrets) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.known == nil {
		p.known, p.lengths = map[string]bool{}, map[string][]int{}
	}
	for _, secret := range secrets {
		p.known[secret] = true
		if start := secret[:minSecret]; !slices.Contains(p.lengths[start], len(secret)) {
			p.lengths[start] = append(p.lengths[start], len(secret))
		}
	}
}

// In returns the secrets that are in a text. A nil Pool has none.
func (p *Pool) In(text string) (found Secrets) {
	if p == nil {
		return nil
	}
	p.mu.RLock()
	defer p.mu.RUnlock()
	for ; len(text) >= minSecret; text = text[1:] {
		for _, length := range p.lengths[text[:minSecret]] {
			if length <= len(text) && p.known[text[:length]] {
				found = append(found, text[:length])
			}
		}
	}
	return found.Plus(nil)
}

// Hide masks every secret of the pool in text.
func (p *Pool) Hide(text string) string { return p.In(text).Hide(text) }
