//go:build !quick

package operatortest_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/runtime/operatortest"
)

func TestAsDeployedNamesTheRuleToAdd(t *testing.T) {
	t.Parallel()
	provisions := func(newOperator func() *runtime.Operator) string {
		return failureOf(t, func(t testing.TB) {
			operatortest.StartWith(t, newOperator, operatortest.AsDeployed()).ApplyYAML(orders)[0].AwaitReason("Ready", "Succeeded")
		})
	}
	wantText(t, provisions(newOperator), `runtime.WithPermissions(rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"create"}})`)
	wantEqual(t, "with that rule", provisions(func() *runtime.Operator {
		op := newOperator()
		op.Configure(runtime.WithPermissions(rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"create"}}))
		return op
	}), "")
	wantText(t, provisions(operatorWith("Database", func(dbs *handler.Kind[Database]) {
		dbs.OnCreate("careless", func(ctx context.Context, r *request) (any, error) {
			_ = r.Client.List(ctx, &corev1.NodeList{})
			return nil, nil
		})
	})), "do not let the operator list nodes")
	wantText(t, provisions(operatorWith("Database", func(dbs *handler.Kind[Database]) {
		dbs.OnSync("grant", func(_ context.Context, r *request) (any, error) {
			r.Declare(&rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Name: "reader"}, Rules: []rbacv1.PolicyRule{
				{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get", "list"}},
			}})
			return nil, nil
		}, handler.Owns("rbac.authorization.k8s.io/v1", "Role"))
	})), `runtime.WithPermissions(rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get", "list"}})`)
	wantText(t, failureOf(t, func(t testing.TB) { operatortest.StartWith(t, newOperator, operatortest.Serial()) }), "give the other options to Crash")
}

func workload(apiVersion, kind, name, spec, annotations, podSpec string) string {
	return fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: {%s template: {metadata: {labels: {app: %[3]s}, annotations: {%[5]s}},
		spec: {%s initContainers: [{name: init, image: a}], containers: [{name: main, image: a}]}}}}`, apiVersion, kind, name, spec, annotations, podSpec)
}

func podsOf(e *operatortest.Env, app string) []corev1.Pod {
	var list corev1.PodList
	if err := e.Client.List(context.Background(), &list, client.InNamespace(e.Namespace), client.MatchingLabels{"app": app}); err != nil {
		e.T.Fatal(err)
	}
	return list.Items
}

func TestWorkloads(t *testing.T) {
	t.Parallel()
	e := operatortest.StartWith(t, newOperator, operatortest.Workloads())
	const apart = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}}]}},"
	objects := e.ApplyYAML(strings.Join([]string{
		workload("apps/v1", "Deployment", "web", "replicas: 2, selector: {matchLabels: {app: web}},", "", ""),
		workload("apps/v1", "Deployment", "broken", "selector: {matchLabels: {app: broken}},", "gopf.dev/sandbox: failed", ""),
		workload("apps/v1", "StatefulSet", "db", `replicas: 3, selector: {matchLabels: {app: db}},
			volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}],`, "", apart),
		workload("apps/v1", "DaemonSet", "agent", "selector: {matchLabels: {app: agent}},", "", ""),
		workload("batch/v1", "Job", "good", "", "", "restartPolicy: Never,"),
		workload("batch/v1", "Job", "bad", "backoffLimit: 0,", "gopf.dev/sandbox: failed", "restartPolicy: OnFailure,"),
		"{apiVersion: v1, kind: Pod, metadata: {name: typo, annotations: {gopf.dev/sandbox: fail}}, spec: {containers: [{name: main, image: a}]}}",
	}, "\n---\n"))
	web, db, agent, good, bad, typo := objects[0], objects[2], objects[3], objects[4], objects[5], objects[6]
	web.Await("status.availableReplicas", "2")
	db.Await("status.readyReplicas", "3")
	agent.Await("status.numberReady", "3")
	good.AwaitReason("Complete", "CompletionsReached")
	bad.AwaitReason("Failed", "BackoffLimitExceeded")
	e.Eventually("the mistake to be named", func() bool {
		return strings.Contains(typo.Field("status.containerStatuses"), `write \"unready\" or \"failed\"`)
	})
	e.Eventually("one Pod in a crash loop", func() bool {
		pods := podsOf(e, "broken")
		return len(pods) == 1 && strings.Contains(fmt.Sprint(pods[0].Status.ContainerStatuses), "CrashLoopBackOff")
	})

	pod := e.Object("v1", "Pod", podsOf(e, "web")[0].Name)
	pod.Patch("metadata: {annotations: {gopf.dev/sandbox: unready}}")
	web.Await("status.readyReplicas", "1")
	pod.Patch("metadata: {annotations: {gopf.dev/sandbox: null}}")
	web.Await("status.readyReplicas", "2")
	pod.Patch("metadata: {annotations: {gopf.dev/sandbox: failed}}")
	pod.Await("status.phase", "Failed")
	e.Eventually("it to be replaced", func() bool { return len(podsOf(e, "web")) == 3 })

	claim := e.Object("v1", "PersistentVolumeClaim", "data-db-2")
	volume := e.Object("v1", "PersistentVolume", claim.Field("spec.volumeName"))
	claim.Patch("spec: {resources: {requests: {storage: 2Gi}}}")
	claim.Await("status.capacity.storage", "2Gi")
	wantEqual(t, "the volume's size", volume.Field("spec.capacity.storage"), "2Gi")
	first := db.Field("status.currentRevision")
	db.Patch("spec: {template: {spec: {containers: [{name: main, image: b}]}}}")
	e.Eventually("the StatefulSet to roll", func() bool { return db.Field("status.currentRevision") != first })
	db.Delete()
	claim.Delete()
	e.Eventually("its Pods and a volume to go", func() bool { return len(podsOf(e, "db")) == 0 && !volume.Exists() })
}

func TestRollingWaitsForEachPod(t *testing.T) {
	t.Parallel()
	e := operatortest.StartWith(t, operatorWith("Database", func(dbs *handler.Kind[Database]) {
		dbs.OnSync("run", func(_ context.Context, r *request) (any, error) {
			for _, name := range []string{"a", "b", "c"} {
				pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": "db"}}}
				pod.Spec.Containers = []corev1.Container{{Name: "main", Image: r.Object.Spec.Size}}
				if r.Object.Spec.Size == "bad" && name == "b" {
					pod.Annotations = map[string]string{"gopf.dev/sandbox": "unready"}
				}
				r.Declare(pod)
			}
			return nil, nil
		}, handler.Owns("v1", "Pod", handler.Rolling(), handler.Recreate(), handler.AwaitReady()))
	}), operatortest.Workloads(), operatortest.AsDeployed())
	db := e.ApplyYAML(orders)[0]
	standsAt := func(message, want string) {
		t.Helper()
		e.Eventually("the images "+want, func() bool {
			ready := db.Condition("Ready")
			var images []string
			for _, pod := range podsOf(e, "db") {
				images = append(images, pod.Spec.Containers[0].Image)
			}
			return strings.Join(images, " ") == want && strings.Contains(ready.Reason+ready.Message, message)
		})
	}
	standsAt("Succeeded", "1G 1G 1G")
	db.Patch("spec: {size: bad}")
	standsAt("/b", "bad bad 1G")
	db.Patch("spec: {size: 2G}")
	standsAt("Succeeded", "2G 2G 2G")
}
