package readiness

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

func TestLacks(t *testing.T) {
	conditions := func(list ...string) string {
		for i, text := range list {
			words := append(strings.Fields(text), "''")
			list[i] = "{type: " + words[0] + ", status: '" + words[1] + "', reason: " + words[2] + "}"
		}
		return "conditions: [" + strings.Join(list, ", ") + "]"
	}
	type row struct{ spec, status, want string }
	const onDelete, balanced = "replicas: 2, updateStrategy: {type: OnDelete}", "loadBalancer: {ingress: [{ip: 10.0.0.1}]}"
	for kind, rows := range map[string][]row{
		"batch/v1 Job": {
			{"", "", "it has not started"},
			{"", "startTime: '2026-01-01T00:00:00Z', active: 1", "it has not completed"},
			{"", conditions("Suspended True"), "it is suspended"},
			{"", conditions("FailureTarget True DeadlineExceeded"), "it has failed: DeadlineExceeded"},
			{"", conditions("Failed True BackoffLimitExceeded"), "it has failed: BackoffLimitExceeded"},
			{"", conditions("Complete True"), ""},
		},
		"v1 Pod": {
			{"", "phase: Pending, " + conditions("PodScheduled False Unschedulable"), "it is not scheduled: Unschedulable"},
			{"", "phase: Pending, containerStatuses: [{name: a, state: {waiting: {reason: ErrImagePull, message: denied}}}]", "container a is waiting: ErrImagePull: denied"},
			{"", "phase: Running", "Pod is running but is not Ready"},
			{"", "phase: Failed, reason: Evicted", "it has failed: Evicted"},
			{"", "phase: Failed, containerStatuses: [{name: a, state: {terminated: {exitCode: 137, reason: OOMKilled}}}]", "it has failed: container a exited with 137: OOMKilled"},
			{"", "phase: Unknown", "its node cannot be reached"},
			{"", "phase: Running, " + conditions("Ready True"), ""},
			{"", "phase: Succeeded", ""},
		},
		"apps/v1 Deployment": {
			{"replicas: 1", conditions("ReplicaFailure True FailedCreate"), "its Pods cannot be made: FailedCreate"},
			{"replicas: 1", conditions("Progressing False ProgressDeadlineExceeded"), "Progress deadline exceeded"},
			{"replicas: 0", conditions("Available True"), ""},
		},
		"apps/v1 ReplicaSet": {{"replicas: 1", conditions("ReplicaFailure True FailedCreate"), "its Pods cannot be made: FailedCreate"}, {"replicas: 0", "", ""}},
		"apps/v1 StatefulSet": {
			{onDelete, "readyReplicas: 1", "1 of 2 Pods are ready"},
			{onDelete + ", minReadySeconds: 5", "readyReplicas: 2", "0 of 2 Pods are available"},
			{onDelete, "readyReplicas: 2", ""},
		},
		"apps/v1 DaemonSet":        {{"", "observedGeneration: 2, desiredNumberScheduled: 1", "Current: 0/1"}, {"", "observedGeneration: 2, desiredNumberScheduled: 0", ""}},
		"v1 ReplicationController": {{"replicas: 1", "", "0 of 1 Pods are available"}, {"replicas: 1", "availableReplicas: 1", ""}},
		"v1 Service": {
			{"type: LoadBalancer, clusterIP: 10.0.0.2", "", noAddress}, {"type: LoadBalancer, clusterIP: 10.0.0.2", balanced, ""}, {"type: ClusterIP", "", ""},
		},
		"networking.k8s.io/v1 Ingress": {{"", "loadBalancer: {}", noAddress}, {"", balanced, ""}},
		"v1 PersistentVolumeClaim": {
			{"", "phase: Lost", "PVC is not Bound. phase: Lost"}, {"", "phase: Bound, " + conditions("ControllerResizeError True"), "it cannot be resized"}, {"", "phase: Bound", ""},
		},
		"v1 PersistentVolume": {{"", "phase: Failed, message: gone", "its phase is Failed: gone"}, {"", "phase: Available", ""}},
		"policy/v1 PodDisruptionBudget": {
			{"", "", Unseen},
			{"", "observedGeneration: 2, " + conditions("DisruptionAllowed False SyncFailed"), "it has failed: SyncFailed"},
			{"", "observedGeneration: 2, currentHealthy: 1, desiredHealthy: 2", "1 of 2 Pods are healthy"},
			{"", "observedGeneration: 2, currentHealthy: 2, desiredHealthy: 2, " + conditions("DisruptionAllowed False InsufficientPods"), ""},
		},
		"autoscaling/v2 HorizontalPodAutoscaler": {
			{"", conditions("AbleToScale False FailedGetScale"), "it cannot scale its target: FailedGetScale"},
			{"", conditions("AbleToScale True", "ScalingActive False FailedGetResourceMetric"), "it cannot compute a scale: FailedGetResourceMetric"},
			{"", conditions("AbleToScale True", "ScalingActive False ScalingDisabled"), ""},
		},
		"certificates.k8s.io/v1 CertificateSigningRequest": {
			{"", "", "it is not approved yet"}, {"", conditions("Denied True"), "it was denied"}, {"", conditions("Approved True"), "it is not signed yet"},
			{"", "certificate: YQ==, " + conditions("Approved True"), ""},
		},
		"certificates.k8s.io/v1beta1 PodCertificateRequest":       {{"", "", "it is not signed yet"}, {"", conditions("Issued True"), ""}},
		"storagemigration.k8s.io/v1beta1 StorageVersionMigration": {{"", conditions("Failed True"), failed}, {"", conditions("Succeeded True"), ""}},
		"apiregistration.k8s.io/v1 APIService":                    {{"", conditions("Available False NoEndpoints"), "it is not available: NoEndpoints"}, {"", conditions("Available True"), ""}},
		"apiextensions.k8s.io/v1 CustomResourceDefinition":        {{"", "", "Install in progress"}, {"", conditions("Established True"), ""}},
		"storage.k8s.io/v1 VolumeAttachment":                      {{"", "attachError: {message: busy}", "it is not attached: busy"}, {"", "attached: true", ""}},
		"resource.k8s.io/v1 ResourceClaim":                        {{"", "", "it is not allocated yet"}, {"", "allocation: {}", ""}},
		"networking.k8s.io/v1 ServiceCIDR":                        {{"", "", "it is not in service"}, {"", conditions("Ready True"), ""}},
		"flowcontrol.apiserver.k8s.io/v1 FlowSchema":              {{"", conditions("Dangling True"), "its priority level is missing"}, {"", "", ""}},
		"v1 Node": {{"", "", "its kubelet is not ready"}, {"", conditions("Ready True"), ""}},
		"example.com/v1 Job": {
			{"", "", ""}, {"", conditions("Ready False Stuck"), "Stuck"}, {"", "conditions: [{type: Ready, status: 'True', observedGeneration: 1}]", Unseen},
		},
	} {
		for _, r := range rows {
			check(t, kind, "metadata: {generation: 2}, spec: {"+r.spec+"}, status: {"+r.status+"}", r.want)
		}
	}
	check(t, "v1 Secret", "type: kubernetes.io/service-account-token", "it has no token yet")
	check(t, "v1 Secret", "type: Opaque", "")
	check(t, "autoscaling/v1 HorizontalPodAutoscaler", `metadata: {annotations: {autoscaling.alpha.kubernetes.io/conditions: '[{"type":"AbleToScale","status":"True"}]'}}`, "")
}

func check(t *testing.T, kind, fields, want string) {
	t.Helper()
	version, name, _ := strings.Cut(kind, " ")
	text, err := yaml.YAMLToJSON([]byte("{apiVersion: " + version + ", kind: " + name + ", " + fields + "}"))
	if err != nil {
		t.Fatal(err)
	}
	if got, err := Lacks(schema.FromAPIVersionAndKind(version, name).GroupKind(), string(text)); got != want || err != nil {
		t.Errorf("%s {%s}: got %q, %v; want %q", kind, fields, got, err, want)
	}
}

func TestOldImage(t *testing.T) {
	for _, row := range []struct {
		declared, running, ready string
		old                      bool
	}{
		{"web:2", "docker.io/library/web:1", "", true},
		{"localhost:5000/other", "localhost:5000/web:latest", "", true},
		{"web:2", "docker.io/library/web:2", "", false},
		{"localhost:5000/web", "localhost:5000/web:latest", "", false},
		{"web:2", "sha256:0123", "", false},
		{"web@sha256:0123", "web:1", "", false},
		{"web:2", "", "", false},
		{"web:2", "web:stable", `,"observedGeneration":2`, false},
	} {
		pod := `{"spec":{"containers":[{"name":"main","image":"` + row.declared + `"}]},"status":{"conditions":[{"type":"Ready"` + row.ready +
			`}],"containerStatuses":[{"name":"main","image":"` + row.running + `"}]}}`
		if got := OldImage(pod); (got != "") != row.old {
			t.Errorf("%+v: got %q", row, got)
		}
	}
}
