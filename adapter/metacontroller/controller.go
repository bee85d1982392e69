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

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/adapt"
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
	// fieldPaths are the parts of a parent that make a revision. It is nil if no child rolls.
	fieldPaths []string
	resync     time.Duration
	// Any of the hooks may be nil.
	sync, finalize, customize *hook
}

func (c *controller) isDecorator() bool { return c.kind == decoratorKind }

// id names the handler, in ledgers and on children.
func (c *controller) id() string { return strings.ToLower(c.kind) + "-" + c.name }

// formerFinalizer is the one that Metacontroller uses for the controller.
func (c *controller) formerFinalizer() string { return "metacontroller.io/" + c.id() }

func (c *controller) hooks() []*hook {
	return slices.DeleteFunc([]*hook{c.sync, c.finalize, c.customize}, func(h *hook) bool { return h == nil })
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
			problems = append(problems, adapt.At(err, "spec", "hooks", name))
		}
		return h
	}
	c.sync, c.finalize, c.customize = open("sync", spec.Hooks.Sync), open("finalize", spec.Hooks.Finalize), open("customize", spec.Hooks.Customize)
	if spec.Hooks.Sync == nil && spec.Hooks.Finalize == nil {
		problems = append(problems, adapt.At(errors.New("it has neither sync nor finalize: add one"), "spec", "hooks"))
	}
	if len(problems) == 0 {
		problems = append(problems, checkUsed(spec.EndpointConfigs, c.hooks()))
	}
	return c, errors.Join(problems...)
}

func (c *controller) readComposite() (commonSpec, error) {
	doc, err := adapt.Decode[document[compositeSpec]](c.section.Value)
	spec := doc.Spec
	c.parents, c.generateSelector = []parent{{parentRule: spec.ParentResource.parentRule, path: []any{"spec", "parentResource"}}}, spec.GenerateSelector
	for i, r := range spec.ChildResources {
		c.children = append(c.children, child{rule: r.rule, strategy: r.UpdateStrategy, path: []any{"spec", "childResources", i}})
	}
	return spec.commonSpec, cmp.Or(err, adapt.At(c.readFieldPaths(spec.ParentResource.RevisionHistory.FieldPaths), "spec", "parentResource", "revisionHistory"))
}

func (c *controller) readFieldPaths(paths []string) error {
	for _, path := range paths {
		if slices.Contains(strings.Split(path, "."), "") {
			return fmt.Errorf("fieldPaths has %q, which is no path: write it like spec.template", path)
		}
	}
	switch rolls := slices.ContainsFunc(c.children, func(ch child) bool { return ch.strategy.rolls() }); {
	case rolls && len(paths) == 0:
		c.fieldPaths = []string{"spec"}
	case rolls:
		c.fieldPaths = paths
	case len(paths) > 0:
		return errors.New("fieldPaths would have no effect: remove it, or give a child the method RollingRecreate or RollingInPlace")
	}
	return nil
}

func (c *controller) readDecorator() (commonSpec, error) {
	doc, err := adapt.Decode[document[decoratorSpec]](c.section.Value)
	for i, r := range doc.Spec.Resources {
		c.parents = append(c.parents, parent{r.parentRule, r.AnnotationSelector, []any{"spec", "resources", i}})
	}
	for i, r := range doc.Spec.Attachments {
		c.children = append(c.children, child{rule: r.rule, strategy: updateStrategy{Method: r.UpdateStrategy.Method}, path: []any{"spec", "attachments", i}})
	}
	if len(c.parents) == 0 {
		err = cmp.Or(err, adapt.At(errors.New("it is empty: name what to decorate"), "spec", "resources"))
	}
	return doc.Spec.commonSpec, err
}

func (c *controller) register(op *runtime.Operator, kinds *kinds) error {
	options, err := c.childOptions(kinds)
	if err != nil {
		return err
	}
	timeout := writeAllowance
	for _, h := range c.hooks() {
		timeout += h.timeout
		op.Configure(runtime.WithClusterPermissions(h.credentials.permissions()...))
		op.OnCleanup(c.id()+"/"+h.name, h.close)
	}
	options = append(options, handler.Timeout(timeout))
	if c.finalize != nil {
		options = append(options, handler.Finalizes())
	}
	if c.customize != nil {
		options = append(options, handler.WatchesOnDemand())
	}
	// Also without a finalize hook. Metacontroller cannot have stored a name that is not valid.
	if len(validation.IsQualifiedName(c.formerFinalizer())) == 0 {
		options = append(options, handler.ReplacesFinalizer(c.formerFinalizer()))
	}
	for i, p := range c.parents {
		if slices.ContainsFunc(c.parents[:i], func(other parent) bool { return other.rule == p.rule }) {
			return adapt.At(fmt.Errorf("%s is there twice: keep one", p.Resource), p.path...)
		}
		if err := c.registerParent(op, kinds, p, slices.Clone(options)); err != nil {
			return adapt.At(err, p.path...)
		}
	}
	return nil
}

func (c *controller) registerParent(op *runtime.Operator, kinds *kinds, p parent, options []handler.Option) error {
	kind, err := kinds.find(p.rule)
	if err != nil {
		return adapt.At(err, "resource")
	}
	selects, err := p.selector()
	if err != nil {
		return err
	}
	if !p.IgnoreStatusChanges {
		options = append(options, handler.WatchStatus())
	}
	options = append(options, handler.When(selects))
	handler.For[object](op, p.APIVersion, kind.Kind, handler.Guest()).OnSync(c.id(), func(ctx context.Context, r *request) (any, error) {
		return nil, c.reconcile(ctx, r, p, !selects(r.Object))
	}, options...)
	adapt.Give(op, kind, c.id(), adapt.PlainChildren)
	return nil
}
