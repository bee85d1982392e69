package sandbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/gopf-dev/gopf/internal/testenv/node"
)

// workloadControllers leave out the one for nodes' lives, which would miss their heartbeats.
const workloadControllers = "deployment,replicaset,replicationcontroller,statefulset,daemonset,job,cronjob,ttl-after-finished,podgc,disruption," +
	"endpoint,endpointslice,persistentvolume-binder,pv-protection,pvc-protection,ephemeral-volume"

func (b binaries) checkWorkloads() error {
	if b.controllerManager == "" || b.scheduler == "" {
		return fmt.Errorf("workloads need %s and %s beside %s: put them there, or install micromamba and delete that version's directory in the cache",
			controllerManagerName, schedulerName, b.apiServer)
	}
	return nil
}

func (s *Sandbox) startWorkloads(ctx context.Context, c *controllers) error {
	client, err := kubernetes.NewForConfig(s.Config)
	if err != nil {
		return err
	}
	running, err := s.spawn(c.ctx, c, schedulerName, s.binaries.scheduler)
	if err != nil {
		return err
	}
	if err := node.Register(ctx, client); err != nil {
		return fmt.Errorf("register the nodes: %w", err)
	}
	c.busy.Go(func() { node.Run(quiet(c.ctx), client) })
	return s.awaitServer(ctx, running, schedulerName, func(ctx context.Context) error {
		pods := client.CoreV1().Pods(metav1.NamespaceSystem)
		trial := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "sandbox-trial"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "none", Image: "none"}}}}
		if _, err := pods.Create(ctx, trial, metav1.CreateOptions{}); err != nil {
			return err
		}
		return await(ctx, func(ctx context.Context) error {
			if pod, err := pods.Get(ctx, trial.Name, metav1.GetOptions{}); err != nil || pod.Spec.NodeName == "" {
				return errors.Join(err, errors.New("it has scheduled no Pod"))
			}
			return pods.Delete(ctx, trial.Name, *metav1.NewDeleteOptions(0))
		})
	})
}

// quiet keeps informers from complaining of a server that restarts or stops.
func quiet(ctx context.Context) context.Context { return logr.NewContext(ctx, logr.Discard()) }
