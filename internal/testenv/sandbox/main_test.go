package sandbox

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ownerVariable makes the test binary a program that starts a sandbox and panics
// when its standard input closes.
const ownerVariable = "GOPF_TEST_SANDBOX_OWNER"

var (
	started     *Sandbox
	startShared = sync.OnceValues(func() (_ *Sandbox, err error) {
		started, err = Start(context.Background(), Options{CRDs: []*apiextensionsv1.CustomResourceDefinition{newCRD("Early", "v1")}})
		return started, err
	})
)

func TestMain(m *testing.M) {
	if os.Getenv(ownerVariable) != "" {
		go func() {
			_, _ = os.Stdin.Read(make([]byte, 1))
			panic("as a test might")
		}()
		_, err := Start(context.Background(), Options{})
		panic(err)
	}
	// Each of these would break every start below if the sandbox obeyed it.
	for name, value := range map[string]string{
		"USE_EXISTING_CLUSTER":      "true",
		"KUBECONFIG":                os.DevNull,
		"TEST_ASSET_ETCD":           os.DevNull,
		"TEST_ASSET_KUBE_APISERVER": os.DevNull,
		"ETCD_DATA_DIR":             os.DevNull,
	} {
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
	code := m.Run()
	if started != nil {
		if err := started.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

func shared(t *testing.T) *Sandbox {
	t.Helper()
	s, err := startShared()
	must(t, err)
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

func writeScript(t *testing.T, dir, name, body string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, writeExecutable(path, []byte("#!/bin/sh\n"+body+"\n")))
	return path
}

func newCRD(kind string, versions ...string) *apiextensionsv1.CustomResourceDefinition {
	plural := strings.ToLower(kind) + "s"
	crd := &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: plural + ".example.com"},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: "example.com",
			Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, Plural: plural},
		},
	}
	for i, name := range versions {
		crd.Spec.Versions = append(crd.Spec.Versions, apiextensionsv1.CustomResourceDefinitionVersion{
			Name: name, Served: true, Storage: i == 0,
			Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object"}},
		})
	}
	return crd
}
