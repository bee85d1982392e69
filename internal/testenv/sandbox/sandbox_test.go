//go:build !quick

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func clientFor(t *testing.T, cfg *rest.Config) client.Client {
	t.Helper()
	c, err := client.New(cfg, client.Options{})
	must(t, err)
	return c
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "default", Name: name} }

func customObject(apiVersion, kind, name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"namespace": "default", "name": name},
	}}
}

// whoIs asks the server who the kubeconfig at path belongs to.
func whoIs(t *testing.T, path string) authenticationv1.UserInfo {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	if info.Mode().Perm() != 0o600 {
		t.Errorf("%s has mode %v", path, info.Mode())
	}
	cfg, err := clientcmd.BuildConfigFromFlags("", path)
	must(t, err)
	review := &authenticationv1.SelfSubjectReview{}
	must(t, clientFor(t, cfg).Create(t.Context(), review))
	return review.Status.UserInfo
}

func TestIdentities(t *testing.T) {
	t.Parallel()
	s := shared(t)
	if got := whoIs(t, s.Kubeconfig); !slices.Contains(got.Groups, "system:masters") || s.Config.QPS != -1 {
		t.Errorf("the administrator is %v with QPS %v", got, s.Config.QPS)
	}

	path := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, os.WriteFile(path, nil, 0o644))
	user, err := s.AddUser("guest", "visitors")
	must(t, err)
	must(t, WriteKubeconfig(user, path))
	if got := whoIs(t, path); got.Username != "guest" || !slices.Contains(got.Groups, "visitors") {
		t.Errorf("the added user is %v", got)
	}
	if err := clientFor(t, user).List(t.Context(), &corev1.SecretList{}); !apierrors.IsForbidden(err) {
		t.Errorf("a user without roles listed Secrets: %v", err)
	}

	admin := clientFor(t, s.Config)
	account, token := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "default", GenerateName: "robot-"}}, &authenticationv1.TokenRequest{}
	must(t, admin.Create(t.Context(), account))
	must(t, admin.SubResource("token").Create(t.Context(), account, token))
	robot := rest.AnonymousClientConfig(s.Config)
	robot.BearerToken = token.Status.Token
	must(t, WriteKubeconfig(robot, path))
	if got := whoIs(t, path); got.Username != "system:serviceaccount:default:"+account.Name {
		t.Errorf("the token belongs to %v", got)
	}
}

func TestControllerManager(t *testing.T) {
	t.Parallel()
	s, ctx := shared(t), t.Context()
	if present := s.binaries.controllerManager != ""; s.CollectsGarbage() != present {
		t.Fatalf("CollectsGarbage is %v with the binary %q", s.CollectsGarbage(), s.binaries.controllerManager)
	}
	c := clientFor(t, s.Config)
	account := &corev1.ServiceAccount{ObjectMeta: named("default")}
	err := c.Get(ctx, client.ObjectKeyFromObject(account), account)
	if !s.CollectsGarbage() {
		if !apierrors.IsNotFound(err) {
			t.Errorf("without a controller manager, the default ServiceAccount gives %v", err)
		}
		return
	}
	must(t, err)
	crd := customObject("apiextensions.k8s.io/v1", "CustomResourceDefinition", "earlys.example.com")
	must(t, c.Get(ctx, client.ObjectKey{Name: crd.GetName()}, crd))
	if order, err := resourceversion.CompareResourceVersion(crd.GetResourceVersion(), account.ResourceVersion); err != nil || order >= 0 {
		t.Errorf("Options.CRDs were not installed before the controller manager started (%v)", err)
	}

	owner := customObject("example.com/v1", "Early", "owner")
	must(t, c.Create(ctx, owner))
	child := &corev1.ConfigMap{ObjectMeta: named("child")}
	child.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "doomed"}}
	must(t, errors.Join(c.Create(ctx, child), c.Create(ctx, namespace), c.Delete(ctx, owner), c.Delete(ctx, namespace)))
	for _, obj := range []client.Object{child, namespace} {
		must(t, await(ctx, func(ctx context.Context) error {
			err := c.Get(ctx, client.ObjectKeyFromObject(obj), obj)
			if err == nil {
				return fmt.Errorf("%s still exists", obj.GetName())
			}
			return client.IgnoreNotFound(err)
		}))
	}
}

// collectsNewKinds takes a sandbox with no controller manager, which would get there too in its own time.
func collectsNewKinds(t *testing.T, s *Sandbox) {
	ctx, c := t.Context(), clientFor(t, s.Config)
	alone, err := s.newControllers()
	must(t, err)
	defer alone.stop()
	must(t, s.collectNewKinds(ctx, alone))
	for _, kind := range []string{"Late", "Later"} {
		must(t, InstallCRDs(ctx, s.Config, newCRD(kind, "v1")))
		owner, child := customObject("example.com/v1", kind, "owner"), &corev1.ConfigMap{ObjectMeta: named("late")}
		must(t, c.Create(ctx, owner))
		child.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())}
		must(t, errors.Join(c.Create(ctx, child), c.Delete(ctx, owner)))
		must(t, await(ctx, func(ctx context.Context) error {
			if err := c.Get(ctx, client.ObjectKeyFromObject(child), child); err != nil {
				return client.IgnoreNotFound(err)
			}
			return errors.New("the child still exists")
		}))
	}
}

func TestInstallCRDs(t *testing.T) {
	t.Parallel()
	s, ctx := shared(t), t.Context()
	for _, versions := range [][]string{{"v1"}, {"v1", "v2"}} {
		must(t, InstallCRDs(ctx, s.Config, newCRD("Widget", versions...)))
		newest := versions[len(versions)-1]
		must(t, clientFor(t, s.Config).Create(ctx, customObject("example.com/"+newest, "Widget", "a"), client.DryRunAll))
	}
	wantError(t, InstallCRDs(ctx, s.Config, newCRD("Versionless")), "versionlesss.example.com", "spec.versions")
	clash := newCRD("Gadget", "v1")
	clash.Spec.Names.Kind = "Widget"
	wantError(t, InstallCRDs(ctx, s.Config, clash), "gadgets.example.com", "already in use")
}

// One test covers all that needs a sandbox of its own, because each start is costly.
func TestOwnSandbox(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	found := shared(t).binaries
	dir := t.TempDir()
	must(t, os.Symlink(found.etcd, filepath.Join(dir, "real")))
	unluckyEtcd := writeScript(t, dir, "etcd", fmt.Sprintf(`
case "$*" in *--data-dir*) mkdir '%[1]s/tried' && echo 'bind: address already in use' && exit 1; esac
exec '%[1]s/real' "$@"`, dir))

	startCtx, cancel := context.WithCancel(ctx)
	s, err := Start(startCtx, Options{Etcd: unluckyEtcd, NoControllerManager: true})
	cancel() // must not stop the servers
	must(t, err)
	t.Cleanup(func() { must(t, s.Stop()) })
	if _, err := os.Stat(filepath.Join(dir, "tried")); err != nil || s.CollectsGarbage() {
		t.Errorf("options were ignored: etcd's trace gives %v, CollectsGarbage %v", err, s.CollectsGarbage())
	}

	c := clientFor(t, s.Config)
	old := &corev1.ConfigMap{ObjectMeta: named("old")}
	must(t, errors.Join(c.Create(ctx, old), c.Create(ctx, &corev1.ConfigMap{ObjectMeta: named("new")})))
	listOld := func() error {
		return c.List(ctx, &corev1.ConfigMapList{}, &client.ListOptions{Raw: &metav1.ListOptions{
			ResourceVersion: old.ResourceVersion, ResourceVersionMatch: metav1.ResourceVersionMatchExact,
		}})
	}
	must(t, listOld())
	watcher, err := client.NewWithWatch(s.Config, client.Options{})
	must(t, err)
	watch, err := watcher.Watch(ctx, &corev1.SecretList{})
	must(t, err)
	defer watch.Stop()

	must(t, errors.Join(s.CompactEtcd(ctx), s.CompactEtcd(ctx), s.RestartAPIServer(ctx)))
	for range watch.ResultChan() { // ends only because the old server did
	}
	must(t, c.Get(ctx, client.ObjectKeyFromObject(old), &corev1.ConfigMap{}))
	if err := listOld(); !apierrors.IsResourceExpired(err) {
		t.Errorf("a list from before the compaction gives %v", err)
	}

	collectsNewKinds(t, s)

	must(t, s.Stop())
	if _, err := os.Stat(s.workspace.dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("after Stop, the directory gives %v", err)
	}
	if err := c.List(ctx, &corev1.ConfigMapList{}); err == nil {
		t.Error("the server still answers after Stop")
	}
	if err := s.RestartAPIServer(ctx); !errors.Is(err, errStopped) {
		t.Errorf("a restart after Stop gives %v", err)
	}
}
