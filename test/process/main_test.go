package process

import (
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// programVariable makes the test binary act as another program, which saves building it.
const programVariable = "GOPF_TEST_PROGRAM"

func TestMain(m *testing.M) {
	switch program, argument, _ := strings.Cut(os.Getenv(programVariable), " "); program {
	case "operator":
		name, replica, _ := strings.Cut(argument, " ")
		replicaOperator(name, replica).Main()
	case "library":
		runAsLibrary(argument)
	case "pod":
		runInPodNetwork(argument)
	default:
		bed.Main(m, sandbox.Options{NoControllerManager: true})
	}
}

// replicaOperator records in each Widget's status which replica made it. For a
// Widget of size "gated" it first waits for a ConfigMap "<name>-<replica>".
func replicaOperator(name, replica string) *runtime.Operator {
	op := runtime.New(name)
	bed.Widgets(op).OnCreate(strings.Split(name, ".")[0], func(ctx context.Context, r *bed.Request) (any, error) {
		r.Log.Info("Making " + r.Object.Name)
		r.Log.V(1).Info("Level one")
		r.Log.V(2).Info("Level two")
		gate := client.ObjectKey{Namespace: r.Object.Namespace, Name: r.Object.Name + "-" + replica}
		for r.Object.Spec.Size == "gated" && r.Client.Get(ctx, gate, &corev1.ConfigMap{}) != nil {
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
			time.Sleep(100 * time.Millisecond)
		}
		return replica, nil
	})
	if replica == "ringing" {
		ringOnThaw(op)
	}
	return op
}

// process is a child with a log of its own.
type process struct {
	*exec.Cmd
	bed *bed.Bed
	log *bed.Log
}

// command prepares the test binary as a program that knows of no cluster but the sandbox.
func command(b *bed.Bed, program string, args ...string) *process {
	self, err := os.Executable()
	b.Must(err)
	p := &process{exec.CommandContext(b.Ctx, self, args...), b, &bed.Log{}}
	p.Env = []string{programVariable + "=" + program, "HOME=" + b.T.TempDir(), "KUBECONFIG=" + bed.Sandbox.Kubeconfig, "GORACE=atexit_sleep_ms=0"}
	p.Stdout = io.MultiWriter(p.log, b.Log)
	p.Stderr = p.Stdout
	return p
}

func replica(b *bed.Bed, id string, args ...string) *process {
	return command(b, "operator "+bed.Name+" "+id, append([]string{"--namespace", b.Namespace}, args...)...)
}

func (p *process) start() *process {
	p.bed.T.Helper()
	p.bed.Must(p.Start())
	p.bed.T.Cleanup(func() { _ = p.Wait() }) // it was killed, or the test has waited for it
	return p
}

func (p *process) logged(text string) bool { return strings.Contains(p.log.String(), text) }

func (p *process) awaitLog(text string) *process {
	p.bed.T.Helper()
	p.bed.Eventually(text+" in the log", func() bool { return p.logged(text) })
	return p
}

const anyPort = "127.0.0.1:0"

// address waits for the newest operator's log to say where it serves an endpoint.
func address(b *bed.Bed, endpoint string) string {
	b.T.Helper()
	line := regexp.MustCompile(`endpoint\W+` + endpoint + `\W+address\W+([\d.:]+)`)
	b.Eventually("the "+endpoint+" port", func() bool { return line.MatchString(b.Log.String()) })
	matches := line.FindAllStringSubmatch(b.Log.String(), -1)
	return matches[len(matches)-1][1]
}

// get returns "<status code> <body>".
func get(b *bed.Bed, endpoint, path string) string {
	b.T.Helper()
	request, err := http.NewRequestWithContext(b.Ctx, http.MethodGet, "http://"+address(b, endpoint)+path, nil)
	b.Must(err)
	return send(b, &http.Transport{}, request)
}

func send(b *bed.Bed, transport *http.Transport, request *http.Request) string {
	b.T.Helper()
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(request)
	b.Must(err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	b.Must(err)
	return response.Status[:4] + string(body)
}

// awaitReply waits until an endpoint's reply has every part.
func awaitReply(b *bed.Bed, endpoint, path string, parts ...string) {
	b.T.Helper()
	var reply string
	defer func() {
		if b.T.Failed() {
			b.T.Logf("last reply: %s", reply)
		}
	}()
	b.Eventually(path+" to say "+strings.Join(parts, ", "), func() bool {
		reply = get(b, endpoint, path)
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(reply, part) })
	})
}

// restrict makes the bed's next operators a user whom only grant gives any rights.
func restrict(b *bed.Bed) (grant func(group string, resources []string, verbs ...string)) {
	config, err := bed.Sandbox.AddUser(b.Namespace)
	b.Must(err)
	b.UseIdentity(config)
	meta := metav1.ObjectMeta{Namespace: b.Namespace, Name: "operator"}
	role := &rbacv1.Role{ObjectMeta: meta}
	b.Must(b.Client.Create(b.Ctx, role))
	b.Must(b.Client.Create(b.Ctx, &rbacv1.RoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: role.Name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: b.Namespace}},
	}))
	return func(group string, resources []string, verbs ...string) {
		role.Rules = append(role.Rules, rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: verbs})
		b.Must(b.Client.Update(b.Ctx, role))
	}
}
