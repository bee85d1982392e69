package node

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// annotation, on a Pod, is "unready" or "failed" to have it be so.
const annotation = "gopf.dev/sandbox"

// addresses are set aside for tests, and lead nowhere.
var addresses = netip.MustParsePrefix("198.18.0.0/15")

type kubelet struct {
	client      corev1client.CoreV1Interface
	lastAddress netip.Addr
}

func (k *kubelet) tend(ctx context.Context, pod *corev1.Pod) (err error) {
	pods := k.client.Pods(pod.Namespace)
	if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
		before := pod.Status.DeepCopy()
		if pod.Status.PodIP == "" {
			if k.lastAddress = k.lastAddress.Next(); !addresses.Contains(k.lastAddress) {
				k.lastAddress = addresses.Addr().Next()
			}
			pod.Status.PodIP = k.lastAddress.String()
		}
		if report(pod); !equality.Semantic.DeepEqual(before, &pod.Status) {
			_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		}
	} else if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace > 0 {
		err = pods.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: &metav1.Preconditions{UID: &pod.UID}})
	}
	return err
}

// fate is what becomes of a Pod's containers.
type fate struct {
	phase corev1.PodPhase
	ready bool
	// waiting is why they do not run, unless they have ended.
	waiting *corev1.ContainerStateWaiting
}

func fateOf(pod *corev1.Pod) fate {
	owner := metav1.GetControllerOf(pod)
	ofJob := owner != nil && owner.Kind == "Job"
	hasRun := slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
	switch asked := pod.Annotations[annotation]; {
	case pod.DeletionTimestamp != nil && ofJob: // it was cut short
		return fate{phase: corev1.PodFailed}
	case pod.DeletionTimestamp != nil:
		return fate{phase: corev1.PodSucceeded}
	case asked == "failed" && owner != nil && pod.Spec.RestartPolicy == corev1.RestartPolicyAlways && !hasRun:
		// Its owner would replace it without end.
		return fate{phase: corev1.PodRunning, waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	case asked == "failed":
		return fate{phase: corev1.PodFailed}
	case asked == "unready":
		return fate{phase: corev1.PodRunning}
	case asked != "":
		return fate{phase: corev1.PodPending, waiting: &corev1.ContainerStateWaiting{
			Reason: "CreateContainerConfigError", Message: fmt.Sprintf(`the annotation %s is %q: write "unready" or "failed", or remove it`, annotation, asked),
		}}
	case ofJob:
		return fate{phase: corev1.PodSucceeded}
	}
	return fate{phase: corev1.PodRunning, ready: true}
}

// report brings the status of a Pod that has not ended up to date.
func report(pod *corev1.Pod) {
	f, status := fateOf(pod), &pod.Status
	status.Phase, status.StartTime = f.phase, cmp.Or(status.StartTime, new(metav1.Now().Rfc3339Copy()))
	status.PodIPs = []corev1.PodIP{{IP: status.PodIP}}
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil
	for _, c := range pod.Spec.InitContainers {
		done := fate{phase: corev1.PodSucceeded, ready: true}
		if c.RestartPolicy != nil { // a sidecar
			done = f
		}
		status.InitContainerStatuses = append(status.InitContainerStatuses, done.of(c, *status.StartTime))
	}
	for _, c := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, f.of(c, *status.StartTime))
	}
	gatesOpen := !slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool {
		return !slices.ContainsFunc(status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == gate.ConditionType && c.Status == corev1.ConditionTrue
		})
	})
	setCondition(status, corev1.PodScheduled, true)
	setCondition(status, corev1.PodInitialized, true)
	setCondition(status, corev1.ContainersReady, f.ready)
	setCondition(status, corev1.PodReady, f.ready && gatesOpen)
	status.ObservedGeneration = pod.Generation
	for i := range status.Conditions {
		status.Conditions[i].ObservedGeneration = pod.Generation
	}
}

func (f fate) of(c corev1.Container, started metav1.Time) corev1.ContainerStatus {
	var state corev1.ContainerState
	switch {
	case f.waiting != nil:
		state.Waiting = f.waiting
	case f.phase == corev1.PodSucceeded:
		state.Terminated = &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: started, FinishedAt: started}
	case f.phase == corev1.PodFailed:
		state.Terminated = &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: 1, StartedAt: started, FinishedAt: metav1.Now()}
	default:
		state.Running = &corev1.ContainerStateRunning{StartedAt: started}
	}
	return corev1.ContainerStatus{Name: c.Name, Image: c.Image, State: state, Ready: f.ready, Started: new(state.Running != nil)}
}

func setCondition(status *corev1.PodStatus, conditionType corev1.PodConditionType, holds bool) {
	want := corev1.PodCondition{Type: conditionType, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now()}
	if holds {
		want.Status = corev1.ConditionTrue
	}
	switch at := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == conditionType }); {
	case at < 0:
		status.Conditions = append(status.Conditions, want)
	case status.Conditions[at].Status != want.Status:
		status.Conditions[at] = want
	}
}
