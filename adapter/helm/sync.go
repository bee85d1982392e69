package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gopf-dev/gopf/adapter/internal/sdk"
	"github.com/gopf-dev/gopf/handler"
)

const maxReleaseName = 53

// pass is one call's work on one release.
type pass struct {
	*sdk.Request
	watch *watch
	// owner is a copy of the object that the proxy's goroutines can read.
	owner           *unstructured.Unstructured
	name, namespace string
	values          map[string]any
	// absent names the chart's dependencies that helm has found missing.
	absent []string
}

func (w *watch) newPass(ctx context.Context, r *sdk.Request) (*pass, error) {
	owner, err := w.View(ctx, r)
	return &pass{Request: r, watch: w, owner: owner, name: r.Object.GetName(), namespace: cmp.Or(r.Object.GetNamespace(), metav1.NamespaceDefault)}, err
}

// nameIsValid also makes the name safe as an argument of helm.
func (p *pass) nameIsValid() bool {
	return len(p.name) <= maxReleaseName && len(validation.IsDNS1123Subdomain(p.name)) == 0
}

// flag reads a true-or-false annotation.
func (p *pass) flag(name string, fallback bool) bool {
	text := p.owner.GetAnnotations()[prefix+name]
	value, err := strconv.ParseBool(cmp.Or(text, strconv.FormatBool(fallback)))
	if err != nil {
		p.Eventf(corev1.EventTypeWarning, "AnnotationIgnored", "The annotation %s is %q, and counts as %t: write true or false", prefix+name, text, fallback)
		return fallback
	}
	return value
}

func (w *watch) sync(ctx context.Context, r *sdk.Request) (any, error) {
	p, err := w.newPass(ctx, r)
	if err != nil {
		return nil, err
	}
	finalizers.Remove(r)
	r.SetCondition(metav1.Condition{Type: "Initialized", Status: metav1.ConditionTrue, Reason: "Initialized"})
	period, err := w.Period(r.Object, prefix+"reconcile-period", w.defaultPeriod)
	if err = cmp.Or(err, p.readSpec()); err != nil {
		return nil, p.irreconcilable(err)
	}
	current, err := p.converge(ctx)
	if err != nil {
		return nil, err
	}
	p.reportDeployed(current)
	if err := p.repair(ctx, current); err != nil {
		return nil, p.irreconcilable(err)
	}
	p.clear(irreconcilable)
	r.ResyncAfter(period)
	return nil, nil
}

func (p *pass) readSpec() error {
	if !p.nameIsValid() {
		return handler.Permanent(fmt.Errorf("%q cannot name a release: use at most %d lower-case letters, digits, '-' and '.'", p.name, maxReleaseName))
	}
	spec, isMap := p.owner.Object["spec"].(map[string]any)
	if !isMap && p.owner.Object["spec"] != nil {
		return handler.Permanent(errors.New("the spec is not a map: it holds the chart's values"))
	}
	p.values = withOverrides(spec, p.watch.overrides)
	return nil
}

// converge installs or upgrades the release if it needs that, and returns the deployed revision.
func (p *pass) converge(ctx context.Context) (*release, error) {
	revisions, err := p.history(ctx)
	if err != nil {
		return nil, p.irreconcilable(err)
	}
	current, err := p.deployed(ctx, revisions)
	if err != nil {
		return nil, p.irreconcilable(err)
	}
	if current == nil {
		return p.install(ctx, revisions)
	}
	// Fetching the schemas is much of a dry run's cost, and a real upgrade checks them anyway.
	candidate, err := p.render(ctx, "upgrade", "--reset-values", "--disable-openapi-validation", "--dry-run="+p.watch.DryRunOption)
	if err != nil {
		return nil, p.irreconcilable(err)
	}
	if sameObjects(candidate.Manifest, current.Manifest) {
		return current, nil
	}
	return p.upgrade(ctx, current)
}

// install undoes a failure only on a first try: otherwise the objects may be in use.
func (p *pass) install(ctx context.Context, earlier history) (*release, error) {
	isFirst := len(earlier) == 0
	if !isFirst {
		// The records of earlier tries are all that tells of their objects, so they stay
		// until helm is likely to get as far as writing a new one.
		_, err := p.render(ctx, "install", "--dry-run="+p.watch.DryRunOption)
		if err == nil {
			err = p.erase(ctx, earlier)
		}
		if err != nil {
			return nil, p.releaseFailed("InstallError", err)
		}
	}
	installed, err := p.render(ctx, "install", p.watch.helm.writeFlags(false)...)
	if err == nil {
		p.noteChange("Installed the release", installed)
		return installed, nil
	}
	if isFirst && p.leftFailure(ctx) {
		if _, undoErr := p.run(ctx, nil, "uninstall"); undoErr != nil {
			err = fmt.Errorf("%w; uninstalling failed too: %w", err, undoErr)
		}
	}
	return nil, p.releaseFailed("InstallError", err)
}

func (p *pass) upgrade(ctx context.Context, current *release) (*release, error) {
	helm := p.watch.helm
	upgraded, err := p.render(ctx, "upgrade", append(helm.writeFlags(p.flag("upgrade-force", false)), "--reset-values")...)
	if err == nil {
		p.noteChange("Upgraded the release", upgraded)
		return upgraded, nil
	}
	if p.leftFailure(ctx) {
		if _, undoErr := p.run(ctx, nil, "rollback", append([]string{strconv.Itoa(current.Version)}, helm.writeFlags(p.flag("rollback-force", true))...)...); undoErr != nil {
			err = fmt.Errorf("%w; rolling back failed too: %w", err, undoErr)
		}
	}
	return nil, p.releaseFailed("UpgradeError", err)
}

// leftFailure reports whether helm itself recorded a failed revision. If it hung or
// crashed instead, nothing is undone, and the next try starts from what is there.
func (p *pass) leftFailure(ctx context.Context) bool {
	revisions, err := p.history(ctx)
	return err == nil && len(revisions) > 0 && revisions[0].Labels["status"] == "failed"
}

func (p *pass) noteChange(message string, made *release) {
	p.Log.Info(message, "revision", made.Version)
	if keys := p.watch.overrideKeys(); len(keys) > 0 { // not their values, which may be secret
		p.Eventf(corev1.EventTypeWarning, "OverrideValuesInUse", "The watches file overrides these values: %s", strings.Join(keys, ", "))
	}
}
