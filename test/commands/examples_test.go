package commands

import (
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/testenv/faultproxy"
	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

const examplesDir = "../../examples"

func TestExamplesRunAsTheirServiceAccounts(t *testing.T) {
	t.Parallel()
	// Otherwise the race detector has each command linger for a second.
	environment := append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	names, bin := buildExamples(t)
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			b, path := bed.New(t), filepath.Join(bin, name)
			kubeconfig, home := filepath.Join(t.TempDir(), "kubeconfig"), b.NewNamespace("home")
			example := asProcess(b, path, append(slices.Clip(environment), "KUBECONFIG="+kubeconfig))
			deployed := parse(b, example.ok(t, "manifests", "--image", "example.com/"+name+":v1", "--namespace", home, "--serve", b.Namespace))
			deployed.apply()
			b.UseIdentity(deployed.account())
			b.Must(sandbox.WriteKubeconfig(b.Proxy.Config(), kubeconfig))
			check := []string{"check", "--deployed-in", home, "--namespace", b.Namespace}
			example.await(b, "No problems found", check...)

			// The Pod's arguments, and then what differs outside a Pod.
			args := append(deployed.deployment().Spec.Template.Spec.Containers[0].Args,
				"--kubeconfig", kubeconfig, "--leader-elect-namespace", home, "--health-address=127.0.0.1:0", "--metrics-address=127.0.0.1:0", "-v")
			if len(all[corev1.Service](deployed, "Service")) > 0 {
				args = append(args, "--webhook-url", deployed.webhookURL)
			}
			process := b.Spawn(path, args...)
			b.AwaitLog("Operator started")
			liveThroughSample(b, deployed, filepath.Join(examplesDir, name, "sample.yaml"))
			b.Must(process.Process.Signal(syscall.SIGTERM))
			b.Must(process.Wait())
			for _, request := range b.Proxy.Requests() {
				if request.Status == http.StatusForbidden {
					t.Errorf("refused: %s", request)
				}
			}
			lacks(t, b.Log.String(), "Problem with the cluster", "Could not finish checking")
			deployed.missAllRules(example, check...)
		})
	}
}

// buildExamples builds those that leave their command line to Main.
func buildExamples(t *testing.T) (names []string, bin string) {
	sources, _ := filepath.Glob(examplesDir + "/*/main.go")
	bin = t.TempDir()
	args := slices.Concat([]string{"build", "-o", bin}, bed.BuildFlags())
	for _, source := range sources {
		text, err := os.ReadFile(source)
		if err != nil {
			t.Fatal(err)
		}
		// One that is a module of its own needs a server that only its own tests start.
		if _, err := os.Stat(filepath.Join(filepath.Dir(source), "go.mod")); err != nil && strings.Contains(string(text), ".Main()") {
			names, args = append(names, filepath.Base(filepath.Dir(source))), append(args, filepath.Dir(source))
		}
	}
	if len(names) == 0 {
		t.Fatal("there is no example in", examplesDir)
	}
	if out, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput(); err != nil {
		t.Fatalf("build the examples: %v\n%s", err, out)
	}
	return names, bin
}

func asProcess(b *bed.Bed, path string, environment []string) program {
	return func(args ...string) (string, string, int) {
		var stdout, stderr strings.Builder
		cmd := exec.CommandContext(b.Ctx, path, args...)
		cmd.Env, cmd.Stdout, cmd.Stderr = environment, &stdout, &stderr
		err := cmd.Run()
		if _, exited := errors.AsType[*exec.ExitError](err); !exited {
			b.Must(err)
		}
		return stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()
	}
}

// liveThroughSample creates, edits and deletes the objects in a file.
func liveThroughSample(b *bed.Bed, deployed printed, path string) {
	text, err := os.ReadFile(path)
	b.Must(err)
	sample := parse(b, string(text)).objects
	for _, object := range sample {
		object.SetNamespace(b.Namespace) // the client drops it for a cluster-scoped kind
		onceWebhooksAnswer(b, func() error { return b.Client.Create(b.Ctx, object) })
	}
	if callsHandlers(deployed) {
		b.Eventually("a handler to be called", func() bool {
			return strings.Contains(b.Log.String(), `"handler":`) ||
				slices.ContainsFunc(b.Proxy.Requests(), func(r faultproxy.Request) bool {
					return r.IsWrite() && strings.Contains(r.Path, "/namespaces/"+b.Namespace+"/") || r.Method == http.MethodPatch
				})
		})
	}
	awaitLull(b)
	for _, object := range sample {
		edit := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"edited":"true"}}}`))
		onceWebhooksAnswer(b, func() error { return b.Client.Patch(b.Ctx, object, edit) })
	}
	awaitLull(b)
	for _, object := range slices.Backward(sample) {
		b.Must(b.Client.Delete(b.Ctx, object))
		b.Eventually(object.GetName()+" to be gone", func() bool {
			current := &unstructured.Unstructured{}
			current.SetGroupVersionKind(object.GroupVersionKind())
			err := b.Client.Get(b.Ctx, client.ObjectKeyFromObject(object), current)
			// Kubernetes' own finalizers need controllers that this sandbox lacks.
			return apierrors.IsNotFound(err) ||
				err == nil && !slices.ContainsFunc(current.GetFinalizers(), func(f string) bool { return !strings.Contains(f, "kubernetes") })
		})
	}
	awaitLull(b)
}

// onceWebhooksAnswer repeats a write while the server has yet to trust the operator.
func onceWebhooksAnswer(b *bed.Bed, write func() error) {
	var err error
	b.Eventually("the webhooks to answer", func() bool {
		err = write()
		return err == nil || !strings.Contains(err.Error(), "failed calling webhook") && !strings.Contains(err.Error(), "conversion webhook")
	})
	b.Must(err)
}

func callsHandlers(deployed printed) bool {
	return slices.ContainsFunc(deployed.roles(), func(role *rbacv1.Role) bool {
		return slices.ContainsFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, "events") })
	})
}

// awaitLull waits until the operator has asked nothing new for a while. An example
// gives no other sign of being done, and one with a timer is never silent.
func awaitLull(b *bed.Bed) {
	seen, since := map[string]bool{}, time.Now()
	b.Eventually("the operator's requests to repeat or end", func() bool {
		requests := b.Proxy.Requests()
		for _, request := range requests {
			if key := request.Method + " " + request.Path; !seen[key] {
				seen[key], since = true, time.Now()
			}
		}
		return time.Since(since) > time.Second && !slices.ContainsFunc(requests, func(r faultproxy.Request) bool { return r.Status == 0 })
	})
}
