// Package node stands in for the kubelets and the storage of a cluster. It runs no
// container and stores nothing: it reports what a real one would, at once.
package node

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

const (
	// nodes is enough for a quorum whose members keep apart.
	nodes = 3
	// again is how soon an object is looked at after a write for it has failed.
	again = time.Second
)

// Register creates the Nodes and the default StorageClass.
func Register(ctx context.Context, client kubernetes.Interface) error {
	capacity := corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("10k"), corev1.ResourceMemory: resource.MustParse("100Ti"),
		corev1.ResourceEphemeralStorage: resource.MustParse("100Ti"), corev1.ResourcePods: resource.MustParse("10k"),
	}
	for i := 1; i <= nodes; i++ {
		name := fmt.Sprint("sandbox-", i)
		node, err := client.CoreV1().Nodes().Create(ctx, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
				corev1.LabelHostname: name, corev1.LabelTopologyZone: fmt.Sprint("zone-", i), corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
			}},
			// With no address, the API server has nowhere to send kubectl logs or exec.
			Status: corev1.NodeStatus{Capacity: capacity, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		node.Spec.Taints = nil // the server marks every new Node as not ready
		if _, err := client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	_, err := client.StorageV1().StorageClasses().Create(ctx, &storagev1.StorageClass{
		ObjectMeta:  metav1.ObjectMeta{Name: "standard", Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}},
		Provisioner: "gopf.dev/sandbox", AllowVolumeExpansion: new(true),
	}, metav1.CreateOptions{})
	return err
}

// Run looks after Pods and volumes until ctx ends.
func Run(ctx context.Context, client kubernetes.Interface) {
	core := client.CoreV1()
	pods, volumes := &kubelet{client: core}, storage{client}
	var running sync.WaitGroup
	running.Go(func() {
		follow(ctx, core.RESTClient(), "pods", fields.OneTermNotEqualSelector("spec.nodeName", ""), pods.tend)
	})
	running.Go(func() { follow(ctx, core.RESTClient(), "persistentvolumeclaims", fields.Everything(), volumes.provide) })
	running.Go(func() { follow(ctx, core.RESTClient(), "persistentvolumes", fields.Everything(), volumes.reclaim) })
	running.Wait()
}

// follow calls tend with a copy of each object when it changes, and again from time to time.
func follow[T any, Object interface {
	*T
	k8sruntime.Object
}](ctx context.Context, client rest.Interface, resource string, selector fields.Selector, tend func(context.Context, Object) error) {
	look := func(object any) { _ = tend(ctx, object.(Object).DeepCopyObject().(Object)) } // the next look tries again
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client, resource, metav1.NamespaceAll, selector), ObjectType: Object(new(T)), ResyncPeriod: again,
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: look, UpdateFunc: func(_, object any) { look(object) }},
	})
	informer.RunWithContext(ctx)
}
