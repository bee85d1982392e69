//go:build !basic

// Package upgrade runs an operator that is built on the released code, and then the
// same one on today's. It needs the git history.
package upgrade

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
	"github.com/gopf-dev/gopf/test/internal/bed"
	"github.com/gopf-dev/gopf/test/released/subject"
)

func TestMain(m *testing.M) { bed.Main(m, sandbox.Options{}) }

const subjectDir = "test/released/subject"

func buildOnRelease(b *bed.Bed) (program string) {
	find := exec.CommandContext(b.Ctx, "../../.ci/released-tree")
	find.Stderr = os.Stderr
	out, err := find.Output()
	b.Must(err)
	tree, program := strings.TrimSpace(string(out)), filepath.Join(b.T.TempDir(), "released")
	b.Must(os.RemoveAll(filepath.Join(tree, subjectDir)))
	b.Must(os.CopyFS(filepath.Join(tree, subjectDir), os.DirFS(filepath.Join("../..", subjectDir))))
	b.Must(bed.BuildForeign(tree, "./"+subjectDir+"/run", program))
	return program
}

// process is one run of the subject.
type process struct {
	*bed.Bed
	cmd     *exec.Cmd
	printed *bed.Log
}

func start(b *bed.Bed, program string, args ...string) *process {
	p := &process{b, exec.CommandContext(b.Ctx, program, append(args, "--namespace", b.Namespace+","+b.Namespace+"-edge")...), &bed.Log{}}
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = append(os.Environ(), "KUBECONFIG="+b.Sandbox.Kubeconfig), p.printed, b.Log
	b.Must(p.cmd.Start())
	return p
}

func (p *process) await(calls ...string) {
	for _, call := range calls {
		p.Eventually("the call "+call, func() bool { return strings.Contains(p.printed.String(), call) })
	}
}

// stop returns the calls that a start does not explain, without their keys.
func (p *process) stop() (calls []string) {
	p.Must(p.cmd.Process.Signal(syscall.SIGTERM))
	p.Must(p.cmd.Wait())
	for line := range strings.Lines(p.printed.String()) {
		if words := strings.Fields(line); !slices.Contains([]string{"sync", "resume", "timer", "daemon"}, words[0]) {
			calls = append(calls, words[0]+" "+words[1])
		}
	}
	return calls
}

// versions gives the UID and resource version of everything that the operator has written to.
func versions(b *bed.Bed, widgets ...string) (all []string) {
	note := func(objects bed.Objects, name string) {
		o := objects.Get(name)
		all = append(all, fmt.Sprint(o.GetKind(), " ", name, " ", o.GetUID(), " ", o.GetResourceVersion()))
	}
	note(b.Objects("v1", "Secret"), "s")
	for _, name := range widgets {
		note(b.Widgets, name)
		note(b.Objects("v1", "Secret").In(b.Namespace+"-edge"), name+"-distant")
		for _, child := range subject.Children {
			note(b.Objects(child[0], child[1]), name+"-"+child[2])
		}
	}
	return all
}

func TestAnUpgradeAndARollbackRepeatNoCallAndRewriteNothing(t *testing.T) {
	b := bed.New(t)
	released, current := buildOnRelease(b), b.Build(subjectDir+"/run")
	b.Objects("v1", "Namespace").In("").Create(b.Namespace+"-edge", "{}")
	secrets := b.Objects("v1", "Secret")
	secrets.Create("s", "{metadata: {labels: {handled: 'true'}}, stringData: {a: first}}")
	b.Widgets.Create("good", "spec: {size: 1G}")
	b.Widgets.Create("failed", "spec: {size: 1G}")

	p := start(b, released)
	b.Widgets.AwaitReady("good", "True")
	b.Widgets.AwaitReady("failed", "True")
	b.Eventually("the Secret's ledger", func() bool { return len(secrets.Get("s").GetAnnotations()) > 0 })
	b.Widgets.Patch("good", "spec: {color: blue}")
	b.Widgets.Patch("failed", "spec: {color: red}")
	b.Widgets.Await("good", "status.update", "blue")
	b.Widgets.AwaitReady("failed", "False Failed")
	p.stop()
	before := versions(b, "good", "failed")

	// A timer or daemon is called after the sync handler's children are settled.
	p = start(b, current)
	p.await("daemon good", "daemon failed")
	b.Equal("calls after the upgrade", p.stop(), []string(nil))
	b.Equal("objects after the upgrade", versions(b, "good", "failed"), before)

	// What the release left unfinished goes on, without its finished step.
	p = start(b, current)
	b.Widgets.Patch("failed", `metadata: {annotations: {`+subject.Name+`/gopf-retry: "1"}}`)
	p.await("update failed")
	b.Widgets.Delete("good")
	b.Widgets.AwaitGone("good")
	b.Equal("the distant child", secrets.In(b.Namespace+"-edge").Get("good-distant") == nil, true)
	b.Widgets.Create("new", "spec: {size: 1G}")
	b.Widgets.AwaitReady("new", "True")
	b.Equal("calls", p.stop(), []string{"update failed", "delete good", "create new", "renamed new", "field new"})
	before = versions(b, "new", "failed")

	p = start(b, released)
	p.await("daemon new", "daemon failed")
	b.Equal("calls after the rollback", p.stop(), []string(nil))
	b.Equal("objects after the rollback", versions(b, "new", "failed"), before)

	rollToShardsAndBack(b, released, current)
	b.Equal("objects after sharding", versions(b, "new", "failed"), before)
}

// rollToShardsAndBack has each side wait for the other: once for its stop, and once for its crash.
func rollToShardsAndBack(b *bed.Bed, released, current string) {
	replica := func(program, election string) *process {
		waiting := strings.Count(b.Log.String(), "Waiting for the lease")
		p := start(b, program, election, "--leader-elect-namespace", b.Namespace)
		b.Eventually("a replica to wait", func() bool { return strings.Count(b.Log.String(), "Waiting for the lease") > waiting })
		return p
	}
	leader := replica(released, "--leader-elect")
	leader.await("daemon new", "daemon failed")
	first, second := replica(current, "--shard"), replica(current, "--shard")
	b.Equal("calls beside the leader", first.printed.String()+second.printed.String(), "")
	leader.stop()
	b.Eventually("the shares to be even", func() bool { return strings.Count(b.Log.String(), `"shares":128`) >= 2 })

	leader = replica(released, "--leader-elect")
	b.Must(second.cmd.Process.Kill())
	_ = second.cmd.Wait() // it was killed
	b.Eventually("the crashed replica's shares to move", func() bool {
		_, since, _ := strings.Cut(b.Log.String(), `"shares":128`)
		return strings.Contains(since, `"shares":256`)
	})
	first.await("daemon new", "daemon failed")
	b.Equal("calls beside the shards", leader.printed.String(), "")
	b.Equal("calls by the last shard", first.stop(), []string(nil))
	leader.await("daemon new", "daemon failed")
	b.Equal("calls by the new leader", leader.stop(), []string(nil))
}
