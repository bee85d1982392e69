package helm

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/adapter/internal/sdk"
	"github.com/gopf-dev/gopf/handler"
)

func (w *watch) uninstall(ctx context.Context, r *sdk.Request) error {
	p, err := w.newPass(ctx, r)
	if err != nil || !p.nameIsValid() {
		return err
	}
	remains, err := p.remove(ctx)
	if err != nil {
		return p.releaseFailed("UninstallError", err)
	}
	p.clear(releaseFailed)
	r.SetCondition(metav1.Condition{Type: "Deployed", Status: metav1.ConditionFalse, Reason: "UninstallSuccessful"})
	if remains != "" {
		return handler.Wait(2*time.Second, "%s is not gone yet", remains)
	}
	return nil
}

// remove uninstalls the release, and names an object that it still has to wait for.
func (p *pass) remove(ctx context.Context) (remains string, err error) {
	revisions, err := p.history(ctx)
	if err != nil || len(revisions) == 0 {
		return "", err
	}
	last, err := p.newest(revisions)
	if _, foreign := errors.AsType[*foreignError](err); foreign {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	wait := p.flag("uninstall-wait", false)
	if revisions[0].Labels["status"] != "uninstalled" {
		if err := p.disownKept(ctx, last); err != nil {
			return "", err
		}
		// The history tells later calls what to wait for.
		if _, err := p.run(ctx, nil, "uninstall", fmt.Sprintf("--keep-history=%t", wait)); err != nil {
			return "", err
		}
	}
	if wait {
		if remains, err = p.firstRemaining(ctx, last); remains != "" || err != nil {
			return remains, err
		}
	}
	if revisions, err = p.history(ctx); err != nil {
		return "", err
	}
	return "", p.erase(ctx, revisions)
}

// disownKept covers a deletion that comes before any repair has seen the manifest.
func (p *pass) disownKept(ctx context.Context, of *release) error {
	objects, err := p.objects(of, true)
	if err != nil {
		return err
	}
	for _, o := range objects {
		if !isKept(o) {
			continue
		}
		if err = p.Client.Get(ctx, client.ObjectKeyFromObject(o), o); err == nil {
			err = p.disown(ctx, o)
		}
		if client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
			return fmt.Errorf("keep %s %s: %w", o.GetKind(), o.GetName(), err)
		}
	}
	return nil
}

func (p *pass) firstRemaining(ctx context.Context, of *release) (string, error) {
	objects, err := p.objects(of, true)
	if err != nil {
		return "", err
	}
	for _, o := range objects {
		if isKept(o) {
			continue
		}
		switch err := p.Client.Get(ctx, client.ObjectKeyFromObject(o), o); {
		case err == nil && !isKept(o):
			return o.GetKind() + " " + o.GetName(), nil
		case client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err):
			return "", err
		}
	}
	return "", nil
}
