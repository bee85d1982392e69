//go:build !basic

package process

import (
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/testenv/testcluster"
)

// secondBuild adds a handler that reports what the operator finds in its container.
const secondBuild = `package main

import (
	"context"
	"crypto/x509"
	"fmt"
	"os"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
)

func extend(op *runtime.Operator, kind *handler.Kind[Greeting]) {
	zone := op.Flags().String("zone", "UTC", "the time zone")
	op.Configure(runtime.WithDeployment(func(d *appsv1.Deployment) {
		c := &d.Spec.Template.Spec.Containers[0]
		c.Env = append(c.Env, corev1.EnvVar{Name: "DSN", Value: "postgres://db"})
	}))
	kind.OnCreate("survey", func(context.Context, *handler.Request[Greeting]) (any, error) {
		place, _ := time.LoadLocation(*zone)
		roots, _ := x509.SystemCertPool()
		_, temp := os.MkdirTemp("", "")
		return fmt.Sprintln(os.Getuid(), os.Getenv("DSN"), place, len(roots.Subjects()) > 50, temp, os.Mkdir("/a", 0o700)), nil
	}, handler.Backfill())
}
`

// tutorial is a reader of docs/tutorial.md, in the project's directory.
type tutorial struct {
	shell
	gopf, dir, repository string
}

const (
	tutorialName   = "greeting-operator-example-com"
	tutorialHome   = "greetings"
	tutorialLeader = "greeting-operator.example.com"
)

func followTutorial(sh shell, gopf string) {
	b, began := sh.bed, time.Now()
	images := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer images.Close()
	sh = sh.with("KUBECONFIG="+b.Sandbox.Kubeconfig, "DOCKER_CONFIG="+b.T.TempDir(), "KUBECACHEDIR="+b.T.TempDir(),
		"PATH="+filepath.Dir(gopf)+string(os.PathListSeparator)+os.Getenv("PATH"))
	r := tutorial{sh, gopf, filepath.Join(b.T.TempDir(), "my projects", "greeting-operator"), images.Listener.Addr().String() + "/greeting-operator"}
	helm, greetings, configs := b.Installed("helm"), b.Objects("example.com/v1", "Greeting"), b.Objects("v1", "ConfigMap")

	clone, err := filepath.Abs(checkout)
	b.Must(err)
	r.run(".", gopf, "new", r.dir, "--clone", clone)
	b.Equal("files that gofmt would change", r.run(r.dir, filepath.Join(r.run(".", "go", "env", "GOROOT"), "bin", "gofmt"), "-l", "."), "")
	// Like a user's, this test starts its own sandbox.
	b.Contains(r.with(testcluster.PoolVariable+"=").run(r.dir, goBuilding("test", "-v")...), "--- PASS: TestLifecycle")

	operator := r.release("0.1.0")
	r.run(r.dir, helm, "install", "greetings", "./chart", "--namespace", tutorialHome, "--create-namespace")
	first, stop := r.runPod()
	b.Contains(r.run(r.dir, operator, "check", "--deployed-in", tutorialHome), "No problems found")
	greetings.Create("sample", "spec: {message: hello}")
	greetings.AwaitReady("sample", "True")
	configs.Await("sample-config", "data.message", "hello")
	r.agreeOnTheCRD(operator, first)

	source, err := os.ReadFile(filepath.Join(r.dir, "main.go"))
	b.Must(err)
	edits := strings.NewReplacer("return op\n", "extend(op, kind)\n\treturn op\n", "// Message is", "Language string `json:\"language\" default:\"en\"`\n// Message is")
	b.Must(os.WriteFile(filepath.Join(r.dir, "main.go"), []byte(edits.Replace(string(source))), 0o600))
	b.Must(os.WriteFile(filepath.Join(r.dir, "extend.go"), []byte(secondBuild), 0o600))
	operator = r.release("0.2.0")
	before := greetings.Get("sample")
	plan, err := r.command(r.dir, operator, "plan", "--zone", "Europe/Oslo").CombinedOutput()
	if exit, _ := errors.AsType[*exec.ExitError](err); exit == nil || exit.ExitCode() != 3 {
		b.T.Fatalf("plan gave %v:\n%s", err, plan)
	}
	b.Contains(string(plan), "sample", "survey", "spec.language") // only the gopf tool finds the default
	b.Equal("the sample after the plan", greetings.Get("sample"), before)

	r.run(r.dir, helm, "upgrade", "greetings", "./chart", "--namespace", tutorialHome, "--set", "manager.args={--zone=Europe/Oslo}")
	stop()
	_, stop = r.runPod()
	greetings.Await("sample", "status.survey", "65532 postgres://db Europe/Oslo true <nil> mkdir /a: read-only file system\n")
	b.Equal("the new field", greetings.Field("sample", "spec.language"), "en")
	r.run(r.dir, operator, "plan")

	greetings.Delete("sample")
	greetings.AwaitGone("sample")
	b.AwaitLog("Withdrawing")
	stop()
	r.run(r.dir, helm, "uninstall", "greetings", "--namespace", tutorialHome)
	b.Objects("apps/v1", "Deployment").In(tutorialHome).AwaitGone(tutorialName)
	greetings.Create("the-kind-is-kept", "spec: {message: hello}")
	b.T.Logf("the tutorial took %v", time.Since(began).Round(time.Second))
}

// release pushes an image and writes its chart. It returns the program that "go run" would run.
func (r tutorial) release(version string) (operator string) {
	image := r.forImages().run(r.dir, r.gopf, "image", "--push", r.repository+":"+version, "--platform", "linux/"+runtime.GOARCH)
	operator = filepath.Join(r.bed.T.TempDir(), "operator")
	r.run(r.dir, goBuilding("build", "-o", operator)...)
	r.run(r.dir, operator, "manifests", "--helm", "chart", "--version", version, "--image", image)
	return operator
}

// runPod starts a replica of what is deployed, and waits until it leads and passes its probes.
func (r tutorial) runPod() (p *pod, stop func()) {
	b, deployment := r.bed, &appsv1.Deployment{}
	b.Must(b.Client.Get(b.Ctx, client.ObjectKey{Namespace: tutorialHome, Name: tutorialName}, deployment))
	p = newPod(b, deployment)
	stop = p.start()
	leases := b.Objects("coordination.k8s.io/v1", "Lease").In(tutorialHome)
	b.Eventually("the Pod to lead and pass its probes", func() bool {
		return p.passes(p.container.LivenessProbe) && p.passes(p.container.ReadinessProbe) && leases.Field(tutorialLeader, "spec.holderIdentity") != ""
	})
	return p, stop
}

// agreeOnTheCRD checks that no build undoes another's descriptions, whether it has its source or not.
func (r tutorial) agreeOnTheCRD(operator string, p *pod) {
	const description = "Message is the text to publish."
	b := r.bed
	fromSource := r.run(r.dir, operator, "manifests", "--only-crds")
	b.Contains(fromSource, "description: "+description)
	b.Equal("the image's CRD", r.run(".", append(p.command, "manifests", "--only-crds")...), fromSource)

	moved := r.dir + "-moved"
	b.Must(os.Rename(r.dir, moved))
	defer func() { b.Must(os.Rename(moved, r.dir)) }()
	bare, err := r.command(".", operator, "manifests", "--only-crds").CombinedOutput()
	b.Must(err)
	b.Contains(string(bare), "Warning: this build cannot find its source")
	b.Spawn(operator, "--install-crds", "--namespace", "unused")
	b.Eventually("it to start beside the Pod", func() bool { return strings.Count(b.Log.String(), "Operator started") == 2 })
	b.Contains(b.Objects("apiextensions.k8s.io/v1", "CustomResourceDefinition").Field("greetings.example.com", "spec.versions"), description)
}
