package soak

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"
)

const replicas = 3

// fleet is a soak of sharded replicas.
type fleet struct {
	*soak
	// working are meant to go on. The others have been stopped, frozen or cut off, and have yet to exit.
	working, others []*process
}

func TestShardedSoak(t *testing.T) {
	f := &fleet{soak: newSoak(t)}
	defer func() {
		for _, p := range slices.Concat(f.working, f.others) {
			p.end()
		}
	}()
	f.mend()
	for n := range *names {
		f.user.change(n, 0)
	}
	for round := range *rounds {
		faults := []func(*process){f.killOne, f.stopOne, f.freezeOne, f.cutOneOff}
		f.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		for _, fault := range faults {
			f.stage(fault)
		}
		f.Eventually("the replicas that were disturbed to exit", func() bool { f.mend(); return len(f.others) == 0 })
		f.audit(fmt.Sprint("round ", round+1), f.mend)
	}
	f.user.deleteAll()
	f.audit("deleting everything", f.mend)
	f.report("in all", f.world.repeatsWithoutACrash())
	for _, what := range []string{"calls of provision", "calls of resize", "calls of teardown", "calls in another process than the object's last"} {
		if f.tally.get(what) == 0 {
			t.Errorf("there were no %s: give more objects or changes", what)
		}
	}
}

// stage has a fault befall one replica amid changes, and a new one join.
func (f *fleet) stage(fault func(*process)) {
	steps := *changes / 4
	strikes, joins := f.random.IntN(steps/2), steps/2+f.random.IntN(steps/2)
	for step := range steps {
		f.change()
		time.Sleep(8 * time.Second / time.Duration(steps)) // so that changes go on while shares move
		switch at := f.random.IntN(replicas); {
		case step == strikes && at < len(f.working):
			victim := f.working[at]
			f.working, f.others = slices.Delete(f.working, at, at+1), append(f.others, victim)
			f.awaitCall()
			fault(victim)
		case step == joins:
			f.mend()
		}
	}
}

// mend replaces the replicas that have exited. A starved machine may cost any of them its lease.
func (f *fleet) mend() {
	exited := func(p *process) bool {
		if !p.hasExited() {
			return false
		}
		p.end()
		f.world.dismiss(p.number, !p.cmd.ProcessState.Success())
		if code := p.cmd.ProcessState.ExitCode(); code > 1 {
			f.T.Fatalf("a replica exited with %d:\n%s", code, f.logLines("", 80))
		}
		f.tally.add("exits: " + p.cmd.ProcessState.String())
		return true
	}
	f.working, f.others = slices.DeleteFunc(f.working, exited), slices.DeleteFunc(f.others, exited)
	for len(f.working) < replicas {
		f.working = append(f.working, f.spawn(shortLease, true))
		f.tally.add("replicas added")
	}
}

func (f *fleet) killOne(p *process) {
	_ = p.cmd.Process.Kill() // fails only if it has exited
	<-p.exited
	p.fenceOff()
	f.world.dismiss(p.number, true)
	f.tally.add("SIGKILLs")
}

func (f *fleet) stopOne(p *process) {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // likewise
	f.tally.add("SIGTERMs")
}

func (f *fleet) freezeOne(p *process) {
	_ = p.cmd.Process.Signal(syscall.SIGSTOP) // likewise
	f.world.freeze(p.number, f.user.wishes())
	p.fenceOff()
	time.AfterFunc(shortLease+2*time.Second, func() { _ = p.cmd.Process.Signal(syscall.SIGCONT) })
	f.tally.add("replicas frozen")
}

// cutOneOff leaves the replica in the world's sight, so its calls must end before another's begin.
func (f *fleet) cutOneOff(p *process) {
	p.proxy.Blackhole()
	f.tally.add("replicas cut off")
}
