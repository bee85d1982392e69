package lease

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/coordination/v1"
	kuberand "k8s.io/apimachinery/pkg/util/rand"

	"github.com/gopf-dev/gopf/internal/kube/shard"
)

var seeds = flag.Uint64("seeds", 4, "how many seeds the simulations try")

func simulate(t *testing.T, seed uint64, scenario func(*world)) {
	kuberand.Seed(int64(seed))
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0))}
		defer func() {
			for _, p := range w.staying() {
				p.kill()
			}
			w.inFlight.Wait()
		}()
		scenario(w)
	})
}

// pass checks the rule as time goes by.
func (w *world) pass(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end) && !w.t.Failed(); time.Sleep(250 * time.Millisecond) {
		w.with(w.check)
	}
}

func (w *world) isEven() (even bool) {
	staying := w.staying()
	w.with(func() {
		var counts []int
		total, leaders := 0, 0
		for _, p := range staying {
			counts, total = append(counts, p.shares.Len()), total+p.shares.Len()
			if p.leads() {
				leaders++
			}
		}
		even = total == shard.Count && slices.Max(counts)-slices.Min(counts) <= 1 && leaders == 1
	})
	return even
}

// settles returns how many shares have moved.
func (w *world) settles(after string, within time.Duration) (moves int) {
	w.t.Helper()
	for end := time.Now().Add(within); !w.isEven(); w.pass(time.Second) {
		if !time.Now().Before(end) || w.t.Failed() {
			w.t.Fatalf("%v after %s, the shares of %d replicas are not even: %v", within, after, len(w.staying()), w.lease)
		}
	}
	w.with(func() { moves, w.moves = w.moves, 0 })
	return moves
}

func TestSharesSettleSoonAndFewMove(t *testing.T) {
	simulate(t, 1, func(w *world) {
		for n := 1; n <= 16; n++ {
			w.start(true)
			if moves := w.settles("a join", 10*time.Second); moves > shard.Count/n {
				t.Errorf("%d shares moved for replica %d", moves, n)
			}
		}
		w.pass(5 * time.Second)
		w.with(func() { w.writes = 0 })
		w.pass(10 * time.Second)
		w.with(func() {
			if w.writes > 16*10 || w.moves > 0 {
				t.Errorf("at rest, there were %d writes and %d moves", w.writes, w.moves)
			}
		})
		for n := 16; n > 1; n-- {
			leaver, within := w.staying()[n%2*(n-1)], 10*time.Second
			if n%4 == 0 {
				within = 20 * time.Second
				leaver.kill()
			}
			leaver.terminate()
			if moves := w.settles("a departure", within); moves > shard.Count/n+1 {
				t.Errorf("%d shares moved when one of %d left", moves, n)
			}
		}
	})
}

func TestPromise27NoShareHasTwoOwnersWhateverHappens(t *testing.T) {
	for seed := range *seeds {
		size := []int{3, 2, 8, 50, 5}[seed%5]
		t.Run(fmt.Sprint("seed ", seed, " with ", size), func(t *testing.T) {
			simulate(t, seed, func(w *world) {
				w.stormy = true
				for range max(600/size, 20) {
					for len(w.staying()) < size {
						var sharded bool
						w.with(func() { sharded = w.random.IntN(6) > 0 })
						w.start(sharded)
					}
					w.disturb()
				}
				w.with(func() { w.stormy = false })
				for _, p := range w.staying() {
					if p.replica == nil {
						p.terminate()
					}
				}
				w.pass(25 * time.Second) // those that are cut off find out
				w.start(true)
				w.settles("the storm", 30*time.Second)
			})
		})
	}
}

func (w *world) disturb() {
	staying := w.staying()
	var victim *process
	var fate int
	var wait time.Duration
	w.with(func() {
		victim, fate, wait = staying[w.random.IntN(len(staying))], w.random.IntN(8), w.upTo(3*time.Second)
		if fate < 2 {
			victim.cutOffUntil = time.Now().Add(w.upTo(25 * time.Second))
		}
	})
	switch fate {
	case 2:
		victim.kill()
	case 3:
		victim.terminate()
	}
	w.pass(wait)
}

func TestARollingUpdateGoesToShardsAndBack(t *testing.T) {
	simulate(t, 1, func(w *world) {
		leader := w.start(false)
		w.pass(2 * time.Second)
		first, second := w.start(true), w.start(true)
		w.pass(time.Minute)
		leader.terminate()
		w.settles("the leader stopped", 12*time.Second) // less than the Lease takes to expire
		leader = w.start(false)
		w.pass(time.Minute)
		first.terminate()
		second.terminate()
		w.pass(10 * time.Second)
		w.with(func() {
			if !leader.working {
				t.Errorf("the last replica did not release the Lease: %v", w.lease)
			}
		})
	})
}

func TestPromise27ALeaseThatIsRestoredOrEditedLeavesNoShareWithTwoOwners(t *testing.T) {
	for name, tamper := range map[string]func(backup, present *v1.Lease) *v1.Lease{
		"restored": func(backup, _ *v1.Lease) *v1.Lease { return backup },
		"edited": func(_, present *v1.Lease) *v1.Lease {
			table := TableOf(present)
			table.Members[0].Shares, table.Members[1].Shares = table.Members[1].Shares, table.Members[0].Shares
			present.Annotations[tableKey] = textOf(*table)
			return present
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, func(w *world) {
				var backup *v1.Lease
				first := w.start(true)
				w.settles("the first", 10*time.Second)
				second := w.start(true)
				w.settles("the second", 10*time.Second)
				w.with(func() { backup = w.lease.DeepCopy() })
				w.start(true)
				w.settles("the third", 10*time.Second)
				w.with(func() { _, _ = w.store(tamper(backup, w.lease.DeepCopy())) })
				w.pass(5 * time.Second)
				if staying := w.staying(); slices.Contains(staying, first) || slices.Contains(staying, second) {
					t.Error("a replica goes on with shares that the Lease may give to another")
				}
				w.start(true)
				w.settles("a restart", 25*time.Second)
			})
		})
	}
}

// daemons is a workload whose shares are busy until they are closed. The first never ends.
type daemons struct {
	Workload
	closed, stuck shard.Set
}

func (d *daemons) Close(shares shard.Set)    { d.closed = shares }
func (d *daemons) Stuck(shard.Set) shard.Set { return d.stuck }
func (d *daemons) Drop(shard.Set)            {}

func (d *daemons) Busy() shard.Set {
	busy := shard.Table{}.Free().Without(d.closed)
	busy.Add(0)
	return busy
}

func TestAStuckShareIsOpenedAgainAndAnotherGoes(t *testing.T) {
	all, workload := shard.Table{}.Free(), &daemons{}
	r := &Replica{term: newTerm(Options{}, "", ""), held: all, board: board{table: &shard.Table{}}}
	for range 3 {
		r.keep(workload, all, 128)
	}
	if r.held.Len() != 129 || !workload.closed.Has(0) {
		t.Fatalf("%d shares are held, and these closed: %x", r.held.Len(), workload.closed)
	}
	workload.stuck.Add(0)
	if r.keep(workload, all, 128); r.held.Len() != 128 || !r.held.Has(0) || workload.closed.Has(0) {
		t.Errorf("%d shares are held, and these closed: %x", r.held.Len(), workload.closed)
	}
}

// Replicas of different releases work side by side in a rolling update.
func TestTheStoredTableAndTheSharesOfUIDsStayAsTheyAre(t *testing.T) {
	const stored = `{"serial":7,"members":[{"id":"x","host":"pod","seconds":15,"leaving":true,"shares":"0300000000000000000000000000000000000000008000000000000000000000"}]}`
	lease := &v1.Lease{Spec: v1.LeaseSpec{HolderIdentity: new("gopf-shards")}}
	lease.Annotations = map[string]string{"gopf.dev/shards": stored}
	// The FNV-1a hash of "a" is af63dc4c8601ec8c, and 0xaf is 175.
	if table := TableOf(lease); textOf(*table) != stored || !slices.Equal(slices.Collect(table.Owner("a").Shares.All()), []shard.Share{0, 1, 175}) {
		t.Errorf("the table reads as %+v", table)
	}
}
