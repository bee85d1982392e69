// Package preview works out what a build would do to a cluster, and changes nothing.
//
// It reads each object as the build's CRD would serve it, and takes it through the engine's
// own planner. Writes are made on a copy, and calls are taken to succeed. With Call, sync
// handlers do run, on a connection that stores nothing.
package preview

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/gopf-dev/gopf/internal/cli/progress"
	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/redact"
	"github.com/gopf-dev/gopf/internal/deploy/check"
	"github.com/gopf-dev/gopf/internal/deploy/pruning"
	"github.com/gopf-dev/gopf/internal/engine"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/engine/requires"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/kube/watcher"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/internal/registry"
)

const (
	// maxWorkers keeps a plan from crowding out the operator that is running.
	maxWorkers = 16
	// batchSize is how many objects go through a transition at once.
	batchSize = 100
)

// Options say what to plan.
type Options struct {
	// Operator has been validated.
	Operator *operator.Operator
	Config   *rest.Config
	Cluster  *kube.Cluster
	// Kinds has each registered kind once, in the version that has the handlers.
	Kinds []*registry.Kind
	// Only and Name, if set, narrow the plan to one kind, and to its objects of one name.
	Only *registry.Kind
	Name string
	// Call runs the start-up and sync handlers.
	Call bool
	// Denied are the permissions that the deployed operator lacks.
	Denied   []check.Problem
	Progress *progress.Bar
}

// preview is one plan in the making.
type preview struct {
	Options
	found *findings
	scope watcher.Scope
	// selected has the namespaces that match the selector, and is nil without one.
	selected map[string]bool
	defined  []*definition
	// present has the requirements as they stand, and foreseen as the deployment would leave them.
	present, foreseen *requires.Graph
	// linked are the objects in those that have handlers.
	linked []*subject
	rivals map[thing][]registry.Rival
	// caller is nil without Call.
	caller   *caller
	subjects []*subject
	objects  int
}

// kind is a registered kind, as the build would find it.
type kind struct {
	*plan.Kind
	registered *registry.Kind
	// resource is in the version that objects are read in.
	resource    *kube.Resource
	secretPaths []fieldpath.Path
	// found is nil for a kind that is read only for the sake of others.
	found *findings
}

func (k *kind) say(topic *Topic, detail string, entries ...Entry) {
	k.found.add(Statement{Topic: topic, Kind: k.GVK.Kind, Detail: detail}, entries...)
}

// Make plans. If part of the cluster cannot be read, it returns the rest of the plan with the error.
func Make(ctx context.Context, options Options) (*Plan, error) {
	p := &preview{
		Options: options, found: &findings{all: map[Statement][]Entry{}},
		present: requires.New(options.Operator.Name, func(plan.Ref) {}), foreseen: requires.New(options.Operator.Name, func(plan.Ref) {}),
		rivals: map[thing][]registry.Rival{},
	}
	defer p.Progress.End()
	p.scope, _ = watcher.ParseScope(p.Operator.Namespaces) // validated
	p.defined, _ = p.Operator.CRDs()                       // likewise
	p.useSchemas()
	if err := p.selectNamespaces(ctx); err != nil {
		return nil, err
	}
	if p.Call {
		var err error
		if p.caller, err = startCaller(ctx, p); err != nil {
			return nil, err
		}
		defer p.caller.stop()
	} else {
		p.found.add(Statement{Topic: unchecked, Detail: "children and outside resources: add --call to run the sync handlers and Observe"})
	}
	var failures []error
	for _, registered := range p.Kinds {
		if err := p.read(ctx, registered); err != nil {
			p.found.add(Statement{Topic: unchecked, Kind: registered.GVK.Kind, Detail: err.Error()})
			if registered.IsWatched() || p.definitionOf(registered.GVK) != nil { // of any other, the operator may only get objects
				failures = append(failures, fmt.Errorf("%s: %w", registered.GVK.Kind, err))
			}
		}
	}
	p.foresee(ctx)
	p.followAll(ctx)
	switch {
	case ctx.Err() != nil:
		return nil, errors.New("interrupted")
	case p.Name != "" && p.objects == 0 && len(failures) == 0:
		return nil, fmt.Errorf("there is no %s %q in the served namespaces: check the name", p.Only.GVK.Kind, p.Name)
	case p.caller != nil:
		failures = append(failures, p.caller.finish())
	}
	for _, problem := range p.Denied {
		p.found.add(Statement{Topic: permissions, Detail: problem.What + ": " + problem.Fix})
	}
	return p.found.plan(p.objects), errors.Join(failures...)
}

func (p *preview) definitionOf(kind schema.GroupVersionKind) *definition {
	for _, crd := range p.defined {
		if crd.Spec.Group == kind.Group && crd.Spec.Names.Kind == kind.Kind {
			return crd
		}
	}
	return nil
}

// useSchemas has conversions and edits go by the schemas that the build would bring.
func (p *preview) useSchemas() {
	served := p.Cluster.RecentSchemas(logr.Discard())
	p.Operator.Registry.UseSchemas(func(kind schema.GroupVersionKind) *apiextensionsv1.JSONSchemaProps {
		if crd := p.definitionOf(kind); crd != nil {
			return pruning.SchemaOf(crd, kind.Version)
		}
		return served(kind)
	})
}

func (p *preview) selectNamespaces(ctx context.Context) error {
	if p.Operator.NamespaceSelector == "" {
		return nil
	}
	selector, _ := labels.Parse(p.Operator.NamespaceSelector) // validated
	resource, err := p.Cluster.Discover(ctx, corev1.SchemeGroupVersion.WithKind("Namespace"))
	if err != nil {
		return err
	}
	p.selected = map[string]bool{metav1.NamespaceNone: true}
	return resource.Each(ctx, metav1.NamespaceAll, object.Parser{Kind: resource.Kind}, func(o *object.Object) {
		p.selected[o.Name] = selector.Matches(labels.Set(o.Labels()))
	})
}

func (p *preview) serves(namespace string) bool { return p.selected == nil || p.selected[namespace] }

// read takes in a kind's objects, if the plan is for them or needs to know them.
func (p *preview) read(ctx context.Context, registered *registry.Kind) error {
	k := &kind{Kind: plan.KindOf(p.Operator.Name, registered), registered: registered, secretPaths: p.secretPaths(registered.GVK.GroupKind())}
	if k.Takeover = p.Operator.Takeover; p.Only == nil || p.Only == registered {
		k.found = p.found
	} else if len(k.Indexes)+len(k.Requirements()) == 0 && !k.Required && (!p.Call || len(k.Sensitive) == 0) {
		return nil
	}
	if len(k.Observers) > 0 {
		k.say(unchecked, "what observers and shell hooks would do")
	}
	t, err := p.openTransition(ctx, k)
	if t == nil {
		return err
	}
	defer t.close()
	k.resource, err = p.Cluster.Discover(ctx, k.GVK.GroupKind().WithVersion(t.source))
	if _, absent := errors.AsType[*kube.NotServedError](err); absent {
		k.say(problems, err.Error())
		return nil
	} else if err != nil {
		return err
	}
	p.Progress.Begin("Reading "+k.resource.Plural, 0)
	var batch []*subject
	flush := func() {
		t.applyAll(batch)
		for _, s := range batch {
			p.admit(s)
		}
		batch = nil
	}
	defer flush()
	return watcher.Each(ctx, k.resource, engine.ScopeOf(registered, p.scope), p.Operator.Name, func(o *object.Object) {
		p.Progress.Step()
		if batch = append(batch, newSubject(k, o, p.Name)); len(batch) == batchSize {
			flush()
		}
	})
}

// admit shows an object to all that would know of it in the operator.
func (p *preview) admit(s *subject) {
	k, served := s.kind, p.serves(s.stored.Namespace)
	// Outside the selected namespaces, only the clean-up that a finalizer stands for goes on.
	handled := served || s.stored.Deleting && s.hasFinalizer(s.stored)
	if s.found != nil && handled {
		p.objects++
	} else if !handled && s.ledger != nil && !s.ledger.Unmatched {
		s.say(unchecked, "", "whether it is handled now: it has a ledger, but its namespace does not match the selector")
	}
	if s.unconverted {
		return
	}
	// A handler may come by these values through an index, or read them with no sign that they are secret.
	if p.caller != nil && len(k.secretPaths) > 0 && len(k.Indexes)+len(k.Sensitive) > 0 {
		p.caller.secrets.Add(redact.Collect(k.secretPaths, s.object.Doc()))
	}
	if !k.IsWatched() || !k.Selects(s.object) && s.object.Label(k.Operator.Held()) == "" {
		if handled {
			s.describeUnseen()
		}
		return
	}
	for _, index := range k.Indexes {
		if !served || !k.Selects(s.object) {
			break
		}
		if err := index.Put(s.object.Key(), s.object); err != nil {
			s.note(outcomes, "", "it would be left out of an index", err.Error())
		}
	}
	if k.Required || len(k.Requirements()) > 0 {
		p.present.See(k.registered, s.object, false)
		p.foreseen.See(k.registered, s.object, false)
		if handled && len(k.Handlers) > 0 {
			p.linked = append(p.linked, s)
		}
	}
	for _, h := range k.Handlers {
		record := s.recordOf(h).Resource
		for _, text := range record.Claims() {
			p.rivals[thing{h, text}] = append(p.rivals[thing{h, text}], registry.Rival{Key: s.object.Key(), Resource: record})
		}
	}
	if s.found != nil && handled {
		p.subjects = append(p.subjects, s)
	}
}

func (p *preview) followAll(ctx context.Context) {
	p.Progress.Begin("Planning", len(p.subjects))
	var workers errgroup.Group
	workers.SetLimit(min(p.Operator.Workers, maxWorkers))
	for _, s := range p.subjects {
		workers.Go(func() error {
			defer p.Progress.Step()
			if ctx.Err() == nil {
				follow(ctx, p, s)
			}
			return nil
		})
	}
	_ = workers.Wait() // none fails
}

func nameOf(namespace, name string) string { return strings.TrimPrefix(namespace+"/"+name, "/") }
