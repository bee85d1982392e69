package sandbox

import (
	"context"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"
)

const (
	// gathering lets discovery catch up with a CRD, and the others of one install arrive.
	gathering = 500 * time.Millisecond
	// leastLife lets a collector do some work before a newer one takes its place.
	leastLife = 3 * time.Second
	// fullLife outlasts the controller manager's next look for new kinds, which no flag brings forward.
	fullLife = 40 * time.Second
)

// collectNewKinds runs a second garbage collector for a while after each new CRD. To
// restart the first would stop all collection while any kind cannot be listed.
func (s *Sandbox) collectNewKinds(ctx context.Context, c *controllers) error {
	client, err := crdclient.NewForConfig(s.Config)
	if err != nil {
		return err
	}
	news := make(chan struct{}, 1)
	isServed := func(crd any) bool {
		return apihelpers.IsCRDConditionTrue(crd.(*apiextensionsv1.CustomResourceDefinition), apiextensionsv1.Established)
	}
	tell := func(isNew bool) {
		if isNew && len(news) == 0 {
			news <- struct{}{}
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client.RESTClient(), "customresourcedefinitions", metav1.NamespaceAll, fields.Everything()),
		ObjectType:    &apiextensionsv1.CustomResourceDefinition{},
		Handler: cache.ResourceEventHandlerDetailedFuncs{
			AddFunc:    func(crd any, wasThere bool) { tell(!wasThere && isServed(crd)) },
			UpdateFunc: func(old, crd any) { tell(!isServed(old) && isServed(crd)) },
		},
	})
	c.busy.Go(func() { informer.RunWithContext(quiet(c.ctx)) })
	c.busy.Go(func() {
		for receive(c.ctx, news) {
			for s.collectUntilNews(c, news) {
			}
		}
	})
	if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		return context.Cause(ctx)
	}
	return nil
}

// collectUntilNews runs one collector, and reports whether it was ended by a newer CRD.
func (s *Sandbox) collectUntilNews(c *controllers, news chan struct{}) bool {
	life, end := context.WithTimeout(c.ctx, fullLife)
	defer end()
	if receive(life, time.After(gathering)); len(news) > 0 {
		<-news
	}
	running, err := s.spawn(life, c, "second-garbage-collector", s.binaries.controllerManager, "--controllers=garbagecollector")
	if err != nil {
		return false // the first gets to the kind in time
	}
	outdated := receive(life, time.After(leastLife)) && receive(life, news)
	end()
	<-running.Done()
	return outdated
}

// receive reports whether a value came before ctx ended.
func receive[T any](ctx context.Context, from <-chan T) bool {
	select {
	case <-from:
		return true
	case <-ctx.Done():
		return false
	}
}
