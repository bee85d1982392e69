package soak

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gopf-dev/gopf/test/internal/bed"
)

const (
	// upheavalChanges is how many changes are made in each stage of the faults below.
	upheavalChanges = 20
	// shortLease is waited out, and longLease outlasts a restart of the API server.
	shortLease, longLease = 6 * time.Second, time.Hour
)

func (s *soak) changeSome() {
	for range upheavalChanges {
		s.change()
	}
}

// refuseWrites has a policy deny the operator's writes, to a process that has probed
// its kinds and then to one that has not.
func (s *soak) refuseWrites() {
	lift := s.Deny("widgets, widgets/status, gadgets", "request.options.?fieldManager.orValue('') != '"+bed.Name+"'", "Invalid")
	for _, restart := range []bool{false, true} {
		if restart {
			s.killAtWork(0)
			s.start()
		}
		before := s.logCount(bed.Denial)
		s.Eventually("a write to be denied", func() bool {
			s.changeSome()
			return s.logCount(bed.Denial) > before
		})
	}
	lift()
	s.tally.add("passing refusals")
}

// freezeLeader stops a leader at work until another has taken over, and leaves that one running.
func (s *soak) freezeLeader() {
	s.killAtWork(0)
	leases := s.Objects("coordination.k8s.io/v1", "Lease")
	if leases.Get(bed.Name) != nil {
		leases.Delete(bed.Name)
	}
	elect := func(lease time.Duration) {
		before := leases.Field(bed.Name, "spec.holderIdentity")
		s.launch(lease)
		s.Eventually("a new leader", func() bool { return leases.Field(bed.Name, "spec.holderIdentity") != before })
	}
	elect(shortLease)
	s.awaitCall()
	frozen := s.process
	defer frozen.end()
	_ = frozen.cmd.Process.Signal(syscall.SIGSTOP) // a starved machine may have cost it the lease already
	s.process = nil
	s.world.freeze(frozen.number, s.user.wishes())
	frozen.fenceOff()

	s.changeSome()
	elect(longLease)
	_ = frozen.cmd.Process.Signal(syscall.SIGCONT)
	s.Eventually("the old leader to exit", frozen.hasExited)
	s.tally.add("frozen leaders")
}

// restore takes the cluster, the user and the world back to a time when they agreed,
// under an operator that is at work on what came after.
func (s *soak) restore() {
	s.Must(bed.Sandbox.BackUpEtcd(s.Ctx))
	wishes, resources := s.user.wishes(), s.world.resourcesNow()
	s.changeSome()
	s.changeSome()
	before := s.countByKind(func(kind string) int { return s.tally.get("calls on " + kind + "s") })
	s.Eventually("calls on each kind", func() bool {
		s.change()
		return before()
	})

	noticed := s.countByKind(func(kind string) int { return s.logCount(fmt.Sprintf(`objects as they are now","kind":%q`, kind)) })
	s.world.rewind(resources)
	s.user.rewind(wishes)
	s.Must(bed.Sandbox.RestoreEtcd(s.Ctx))
	s.awaitKinds()
	s.changeSome()
	s.Eventually("the operator to notice the restore", noticed)
	s.world.resume()
	s.changeSome()
	s.tally.add("restores of etcd")
}

// countByKind returns a function that reports whether a count has since risen for every kind.
func (s *soak) countByKind(count func(kind string) int) (risen func() bool) {
	before := map[string]int{}
	for _, kind := range kinds {
		before[kind] = count(kind)
	}
	return func() bool {
		return !slices.ContainsFunc(kinds, func(kind string) bool { return count(kind) == before[kind] })
	}
}

func (s *soak) logCount(text string) int { return strings.Count(s.log(), text) }
