package children

import (
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/kube/watcher"
)

// checkServed returns a wait, which the kind's arrival ends, while the cluster lacks it.
func (s *store) checkServed() error {
	if !s.watcher.WasUnserved() || s.isListedAnywhere() {
		return nil
	}
	if problem := s.watcher.Problem(); problem != nil && s.watcher.Resource() != nil { // it has come, but is not listed yet
		return waitFor("%v", problem)
	}
	return waitFor("%v", &kube.NotServedError{Kind: s.kind})
}

// withdraw forgets a listing of a kind whose CRD has been removed.
func (s *store) withdraw(namespace string) {
	s.families.resources.Delete(s.kind) // it may come back as another resource
	s.families.mu.Lock()
	defer s.families.mu.Unlock()
	s.listed.Delete(namespace)
	s.replace(watcher.Listing{Namespace: namespace}, nil)
	s.pokeUsers()
}

// pokeUsers pokes all that may have need of the kind. It comes and goes so rarely that
// this is cheaper than a subscription for each parent. The caller holds the lock.
func (s *store) pokeUsers() {
	for _, followers := range s.families.followers {
		for _, f := range followers {
			h := f.handler
			if h.WatchesOnDemand || h.Child(s.kind.GroupKind()) != nil || h.Watched(s.kind) != nil {
				f.poke()
			}
		}
	}
}
