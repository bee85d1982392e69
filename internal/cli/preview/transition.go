package preview

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/deploy/crdinstall"
	"github.com/gopf-dev/gopf/internal/deploy/pruning"
	"github.com/gopf-dev/gopf/internal/deploy/schematool"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/registry/edit"
	"github.com/gopf-dev/gopf/status"
)

type definition = apiextensionsv1.CustomResourceDefinition

// transition takes a kind's objects from the CRD that the cluster has to the one that the
// build defines, and to the version that has the handlers.
type transition struct {
	*preview
	kind *kind
	// source is the version that objects are read in.
	source string
	// current and wanted are nil for a kind that the build does not define.
	current, wanted *definition
	// isExact is unset if current is only what the cluster publishes.
	isExact, converts bool
	// schemas has those of the versions that can change an object.
	schemas map[string]pruning.Schema
	// tool is nil if it is not needed or has not started, and toolFailed is set once it is of no use.
	tool       *schematool.Tool
	toolFailed atomic.Bool

	mu sync.Mutex
	// widened is wanted, with the fields that --install-crds would keep.
	widened *definition
}

// currentSchema is the tool's name for the source version's present schema.
const currentSchema = "(current)"

// openTransition returns nil for a kind that has no objects yet.
func (p *preview) openTransition(ctx context.Context, k *kind) (t *transition, err error) {
	t = &transition{preview: p, kind: k, source: k.GVK.Version, wanted: p.definitionOf(k.GVK), schemas: map[string]pruning.Schema{}}
	if t.wanted == nil {
		t.chooseSourceOfForeign(ctx)
		return t, nil
	}
	if err := t.readCurrent(ctx); err != nil {
		return nil, err
	}
	if t.current == nil {
		k.say(crds, "the CRD would be created", Entry{Name: t.wanted.Name})
		return nil, nil
	}
	t.widened, t.converts = t.wanted.DeepCopy(), p.Operator.Converts(t.wanted) || crdinstall.HasWebhook(t.current)
	candidates := []string{pruning.StorageOf(t.current), k.GVK.Version}
	for _, version := range t.current.Spec.Versions {
		candidates = append(candidates, version.Name)
	}
	at := slices.IndexFunc(candidates, func(version string) bool {
		_, found := t.route(version, k.GVK.Version)
		return found && apihelpers.HasServedCRDVersion(t.current, version)
	})
	if at < 0 {
		return nil, fmt.Errorf("the cluster does not serve %s yet, and no handler.Convert leads to it from a version that it does", k.GVK.Version)
	}
	t.source = candidates[at]
	for _, version := range []string{t.source, k.GVK.Version, pruning.StorageOf(t.wanted)} {
		schema := pruning.SchemaOf(t.wanted, version)
		if schema != nil && (version != t.source || !equality.Semantic.DeepEqual(schema, pruning.SchemaOf(t.current, version))) {
			if t.schemas[version], err = pruning.NewSchema(schema); err != nil {
				return nil, err
			}
		}
	}
	if len(t.schemas) > 0 {
		t.checkTool(t.startTool(ctx))
	}
	return t, nil
}

// chooseSourceOfForeign looks ahead to a version that someone else's CRD has yet to gain.
func (t *transition) chooseSourceOfForeign(ctx context.Context) {
	t.converts = true
	for _, version := range append([]*registry.Kind{t.kind.registered}, t.Operator.Registry.Kinds...) {
		if _, found := version.Route(t.source); found && version.GVK.GroupKind() == t.kind.GVK.GroupKind() {
			_, err := t.Cluster.Discover(ctx, version.GVK)
			if _, absent := errors.AsType[*kube.NotServedError](err); !absent {
				t.source = version.GVK.Version
				return
			}
		}
	}
}

func (t *transition) readCurrent(ctx context.Context) error {
	resource, err := t.Cluster.Discover(ctx, apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	if err != nil {
		return err
	}
	switch text, err := resource.Get(ctx, types.NamespacedName{Name: t.wanted.Name}); {
	case apierrors.IsNotFound(err):
		return nil
	case kube.LacksPermission(err):
		t.kind.say(unchecked, "how the CRD itself would change, since you may not get "+t.wanted.Name)
		t.current, err = pruning.Published(ctx, t.Cluster, t.wanted)
		return err
	case err != nil:
		return err
	default:
		t.isExact = true
		return json.Unmarshal([]byte(text), &t.current)
	}
}

func (t *transition) startTool(ctx context.Context) error {
	tool, err := schematool.Start(ctx)
	if err != nil {
		return err
	}
	t.tool = tool
	for version := range t.schemas {
		if err := tool.Define(version, pruning.SchemaOf(t.wanted, version)); err != nil {
			return err
		}
	}
	if !t.isExact {
		return nil
	}
	return tool.Define(currentSchema, pruning.SchemaOf(t.current, t.source))
}

// checkTool goes on without a tool that has failed, and says so.
func (t *transition) checkTool(err error) {
	if err != nil && !t.toolFailed.Swap(true) {
		t.kind.say(unchecked, "the CRD's defaults, the calls that they would cause, and whether objects stay valid, since "+err.Error())
	}
}

// route has no conversions if a version differs from another only in its name.
func (t *transition) route(from, to string) (chain []*registry.Conversion, found bool) {
	for _, version := range t.Operator.Registry.Kinds {
		if t.converts && version.GVK == t.kind.GVK.GroupKind().WithVersion(from) {
			return version.Route(to)
		}
	}
	return nil, !t.converts || from == to
}

// applyAll works on all the subjects at once, which keeps the tool busy.
func (t *transition) applyAll(subjects []*subject) {
	if len(t.schemas) == 0 && t.source == t.kind.GVK.Version {
		return
	}
	var applying sync.WaitGroup
	for _, s := range subjects {
		applying.Go(func() { t.apply(s) })
	}
	applying.Wait()
}

// apply gives a subject its other forms.
func (t *transition) apply(s *subject) {
	handled := t.kind.GVK.Version
	inSource := t.fill(s, t.source, t.prune(s, t.source, s.stored.Doc()))
	s.inSource = t.parse(inSource)
	s.alteredByCRD = !jsondoc.Equal(jsondoc.Parse(s.stored.Essence()), jsondoc.Parse(s.inSource.Essence()))
	doc, err := t.convert(s, inSource, t.source, handled)
	if err == nil {
		s.object = t.parse(doc)
		err = t.moveStorage(s, doc)
	}
	if s.unconverted = err != nil; s.unconverted {
		s.note(problems, "", "it would not convert", err.Error())
	}
}

// moveStorage follows an object into a new storage version, whose defaults it gains with its first write.
func (t *transition) moveStorage(s *subject, doc jsondoc.Doc) error {
	if t.wanted == nil {
		return nil
	}
	handled, storage := t.kind.GVK.Version, pruning.StorageOf(t.wanted)
	if _, found := t.route(handled, storage); storage == t.source || !found {
		return nil
	}
	stored, err := t.convert(s, doc, handled, storage)
	if err != nil {
		return err
	}
	readAgain, err := t.convert(s, t.fill(s, storage, stored), storage, handled)
	s.onceWritten = status.Diff(doc, readAgain)
	return err
}

func (t *transition) parse(doc jsondoc.Doc) *object.Object {
	o, _ := object.Parser{Operator: t.Operator.Name, Kind: t.kind.GVK}.Parse(jsondoc.Text(doc)) // it has been parsed once
	return o
}

// convert changes no value of doc.
func (t *transition) convert(s *subject, doc jsondoc.Doc, from, to string) (_ jsondoc.Doc, err error) {
	if from == to {
		return doc, nil
	}
	chain, _ := t.route(from, to)
	for _, conversion := range chain {
		if doc, err = edit.Convert(conversion, doc); err != nil {
			return nil, err
		}
	}
	doc = jsondoc.Parse(jsondoc.Text(doc))
	doc["apiVersion"] = t.kind.GVK.GroupKind().WithVersion(to).GroupVersion().String()
	return t.prune(s, to, doc), nil
}

func (t *transition) prune(s *subject, version string, doc jsondoc.Doc) jsondoc.Doc {
	schema, changes := t.schemas[version]
	if !changes {
		return doc
	}
	if d := t.Operator.Deployment; !d.InstallCRDs || d.AllowPruning || t.converts && version != t.source {
		for _, field := range schema.Prune(doc) {
			s.say(pruned, "", fmt.Sprint(field, " in ", version))
		}
		return doc
	}
	for _, field := range schema.Prune(runtime.DeepCopyJSON(doc)) {
		s.say(kept, "", fmt.Sprint(field, " in ", version))
		t.mu.Lock()
		pruning.Keep(pruning.SchemaOf(t.widened, version), pruning.SchemaOf(t.current, t.source), field)
		t.mu.Unlock()
	}
	return doc
}

// fill adds a version's defaults, and tells of the rules that the object would newly break.
func (t *transition) fill(s *subject, version string, doc jsondoc.Doc) jsondoc.Doc {
	if _, changes := t.schemas[version]; !changes || t.toolFailed.Load() {
		return doc
	}
	filled, faults, err := t.tool.Apply(version, doc)
	var faultsNow []string
	if err == nil && len(faults) > 0 && t.isExact {
		_, faultsNow, err = t.tool.Apply(currentSchema, s.stored.Doc())
	}
	if t.checkTool(err); err != nil {
		return doc
	}
	for _, d := range (differ{byLeaves: true}).between(doc, filled) {
		if d.Old == "" { // anything else is a list that has lost a null, with its stored values
			s.say(defaulted, "", fmt.Sprintf("%s = %s in %s", d.field, d.New, version))
		}
	}
	for _, fault := range faults {
		if !slices.Contains(faultsNow, fault) {
			s.say(invalid, "", s.hide(fault))
		}
	}
	return filled
}

// close tells how the CRD itself would change, now that it is known which fields have values.
func (t *transition) close() {
	if t.tool != nil {
		t.tool.Close()
	}
	if len(t.schemas) > 0 && len(t.Operator.Namespaces) > 0 {
		t.kind.say(unchecked, "what the CRD would do to objects outside the served namespaces")
	}
	if !t.isExact {
		return
	}
	before, _ := jsondoc.From(t.current.Spec) // a CRD encodes
	after, _ := jsondoc.From(crdinstall.Merged(t.current, t.widened))
	// Descriptions come from the source, which the same build has in one place and not in another.
	diff := slices.DeleteFunc(differ{}.between(before, after), func(d Difference) bool {
		return strings.HasSuffix(d.Path, ".description") && !strings.HasSuffix(d.Path, ".properties.description")
	})
	for i := range diff {
		diff[i].Path = schemaPath.Replace(diff[i].Path)
	}
	if len(diff) > 0 {
		t.kind.say(crds, "the CRD would change", Entry{Name: t.wanted.Name, Diff: diff})
	}
	for _, version := range t.current.Status.StoredVersions {
		switch stored := "objects may be stored in " + version + ", which this build lacks"; {
		case pruning.SchemaOf(t.wanted, version) != nil:
		case t.converts:
			t.kind.say(crds, stored+" and so cannot convert: first run migrate with a build that has it, and stores another")
		case !t.Operator.Deployment.InstallCRDs:
			t.kind.say(crds, stored+", so the API server would refuse the CRD: first run migrate, or use run --install-crds")
		}
	}
}

// schemaPath names a field's schema as the field.
var schemaPath = strings.NewReplacer(".schema.openAPIV3Schema", "", ".properties.", ".")
