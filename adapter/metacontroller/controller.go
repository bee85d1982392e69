package metacontroller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gopf-dev/gopf/adapter/internal/config"
	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
)

const (
	defaultResync = 30 * time.Minute
	// writeAllowance is the time that a call has beyond its hooks' timeouts.
	writeAllowance = 10 * time.Minute
)

type (
	object  = unstructured.Unstructured
	request = handler.Request[object]
)

// controller is a manifest of either kind, checked and in common terms.
type controller struct {
	manifest
	parents          []parent
	children         []child
	generateSelector bool
	resync           time.Duration
	// Any of the hooks may be nil.
	sync, finalize, customize *hook
}

func (c *controller) isDecorator() bool { return c.kind == decoratorKind }

// id names the handler, in ledgers and on children.
func (c *controller) id() string { return strings.ToLower(c.kind) + "-" + c.name }

// finalizer is the one that Metacontroller uses, so that either can take over from
// the other, and each controller can let go of an object by itself.
func (c *controller) finalizer() string { return "metacontroller.io/" + c.id() }

func (c *controller) finalizerIsValid() bool {
	return len(validation.IsQualifiedName(c.finalizer())) == 0
}

func newController(m manifest, resolve map[string]string) (*controller, error) {
	c := &controller{manifest: m, resync: defaultResync}
	read := c.readComposite
	if c.isDecorator() {
		read = c.readDecorator
	}
	spec, err := read()
	if err != nil {
		return nil, err
	}
	if spec.ResyncPeriodSeconds != nil {
		c.resync = time.Duration(max(*spec.ResyncPeriodSeconds, 1)) * time.Second
	}
	var problems []error
	open := func(name string, given *hookSpec) *hook {
		if given == nil {
			return nil
		}
		h, err := newHook(name, given, spec.EndpointConfigs, resolve)
		if err != nil {
			problems = append(problems, fmt.Errorf("spec.hooks.%s: %w", name, err))
		}
		return h
	}
	c.sync, c.finalize, c.customize = open("sync", spec.Hooks.Sync), open("finalize", spec.Hooks.Finalize), open("customize", spec.Hooks.Customize)
	switch {
	case spec.Hooks.Sync == nil && spec.Hooks.Finalize == nil:
		problems = append(problems, errors.New("spec.hooks has neither sync nor finalize: add one"))
	case spec.Hooks.Finalize != nil && !c.finalizerIsValid():
		problems = append(problems, fmt.Errorf("%q is not valid as a finalizer: give the controller a shorter or plainer name", c.finalizer()))
	}
	return c, errors.Join(problems...)
}

func (c *controller) readComposite() (commonSpec, error) {
	doc, err := config.Strict[document[compositeSpec]](c.text)
	spec := doc.Spec
	c.parents, c.generateSelector = []parent{{parentRule: spec.ParentResource.parentRule}}, spec.GenerateSelector
	if paths := spec.ParentResource.RevisionHistory.FieldPaths; slices.ContainsFunc(paths, func(path string) bool { return path != "spec" }) {
		err = errors.Join(err, fmt.Errorf("spec.parentResource.revisionHistory.fieldPaths %q is not supported: remove it, and every change to a child is rolled out in turn", paths))
	}
	for _, r := range spec.ChildResources {
		c.children = append(c.children, child{rule: r.rule, strategy: r.UpdateStrategy})
	}
	return spec.commonSpec, err
}

func (c *controller) readDecorator() (commonSpec, error) {
	doc, err := config.Strict[document[decoratorSpec]](c.text)
	for _, r := range doc.Spec.Resources {
		c.parents = append(c.parents, parent{r.parentRule, r.AnnotationSelector})
	}
	for _, r := range doc.Spec.Attachments {
		c.children = append(c.children, child{rule: r.rule, strategy: updateStrategy{Method: r.UpdateStrategy.Method}})
	}
	if len(c.parents) == 0 {
		err = cmp.Or(err, errors.New("spec.resources is empty: name what to decorate"))
	}
	return doc.Spec.commonSpec, err
}

func (c *controller) register(op *runtime.Operator, kinds *kinds) error {
	options, err := c.childOptions(kinds)
	if err != nil {
		return err
	}
	timeout := writeAllowance
	for _, h := range []*hook{c.sync, c.finalize, c.customize} {
		if h != nil {
			timeout += h.timeout
			op.Configure(runtime.WithClusterPermissions(h.credentials.permissions()...))
			op.OnCleanup(c.id()+"/"+h.name, h.close)
		}
	}
	options = append(options, handler.WhileDeleting(), handler.Timeout(timeout))
	if c.customize != nil {
		options = append(options, handler.WatchesOnDemand())
	}
	if c.finalizerIsValid() { // also without a finalize hook, as an earlier run may have left it
		options = append(options, handler.ManagesFinalizer(c.finalizer()))
	}
	for i, p := range c.parents {
		if slices.ContainsFunc(c.parents[:i], func(other parent) bool { return other.rule == p.rule }) {
			return fmt.Errorf("spec.resources has %s twice: keep one", p.Resource)
		}
		if err := c.registerParent(op, kinds, p, slices.Clone(options)); err != nil {
			return err
		}
	}
	return nil
}

func (c *controller) registerParent(op *runtime.Operator, kinds *kinds, p parent, options []handler.Option) error {
	kind, err := kinds.find(p.rule)
	if err != nil {
		return err
	}
	selects, err := p.selector()
	if err != nil {
		return err
	}
	if !p.IgnoreStatusChanges {
		options = append(options, handler.WatchStatus())
	}
	options = append(options, handler.When(func(o *object) bool { return selects(o) || c.holds(o) }))
	handler.For[object](op, p.APIVersion, kind.Kind, handler.Guest()).OnSync(c.id(), func(ctx context.Context, r *request) (any, error) {
		return nil, c.reconcile(ctx, r, p, !selects(r.Object))
	}, options...)
	return nil
}
