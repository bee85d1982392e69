package webhooks

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/testenv/faultproxy"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

type versioned[Spec, Used any] struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec `json:"spec"`
	Status            struct {
		Used Used `json:"used,omitempty"`
	} `json:"status"`
}

type (
	diskV1 = versioned[struct {
		Size string `json:"size"`
	}, string]
	diskV2 = versioned[struct {
		Gigs int `json:"gigs"`
	}, int]
	diskV3 = versioned[struct {
		Megs int `json:"megs"`
	}, int]
)

// diskCRD is stored in v1, and served in v2 and v3 too.
func diskCRD(kind string) *apiextensionsv1.CustomResourceDefinition {
	crd := bed.CRD(kind, bed.Anything)
	for _, name := range []string{"v2", "v3"} {
		version := crd.Spec.Versions[0]
		version.Name, version.Storage = name, false
		crd.Spec.Versions = append(crd.Spec.Versions, version)
	}
	return crd
}

func convertDisks(op *runtime.Operator, kind string) *handler.Kind[diskV3] {
	v1, v2 := handler.For[diskV1](op, "example.com/v1", kind), handler.For[diskV2](op, "example.com/v2", kind)
	v3 := handler.For[diskV3](op, "example.com/v3", kind)
	handler.Convert(v1, v2, func(from *diskV1, to *diskV2) (err error) {
		if from.Spec.Size == "panic" {
			panic("boom")
		}
		to.Status.Used, _ = strconv.Atoi(from.Status.Used)
		to.Spec.Gigs, err = strconv.Atoi(strings.TrimSuffix(from.Spec.Size, "G"))
		return err
	})
	handler.Convert(v2, v1, func(from *diskV2, to *diskV1) error {
		if to.Spec.Size = fmt.Sprint(from.Spec.Gigs, "G"); from.Status.Used > 0 {
			to.Status.Used = strconv.Itoa(from.Status.Used)
		}
		return nil
	})
	handler.Convert(v2, v3, func(from *diskV2, to *diskV3) error {
		*to = diskV3{} // as in *to = diskV3{Spec: ...}
		to.Spec.Megs = from.Spec.Gigs * 1000
		return nil
	})
	handler.Convert(v3, v2, func(from *diskV3, to *diskV2) error {
		to.Spec.Gigs = from.Spec.Megs / 1000
		return nil
	})
	return v3
}

func TestConversionIsChainedAndKeepsTheLedger(t *testing.T) {
	b := bed.New(t)
	b.Install(diskCRD("Disk"))
	v1, v3 := b.Objects("example.com/v1", "Disk"), b.Objects("example.com/v3", "Disk")
	v1.Create("d", "{metadata: {labels: {a: b}}, spec: {size: 2G, extra: kept}}")
	v1.PatchStatus("d", "{used: '7'}")
	register := func(op *runtime.Operator) {
		disks := convertDisks(op, "Disk")
		disks.OnCreate("create", func(_ context.Context, r *handler.Request[diskV3]) (any, error) {
			b.Calls.Add("create %d", r.Object.Spec.Megs)
			return "made", nil
		})
		disks.OnUpdate("update", func(_ context.Context, r *handler.Request[diskV3]) (any, error) {
			b.Calls.Add("update %d>%d", r.Old.Spec.Megs, r.Object.Spec.Megs)
			return nil, nil
		})
	}
	run := start(b, register)
	v1.AwaitReady("d", "True")
	b.Equal("v3", v3.Field("d", "spec")+v3.Field("d", "metadata.labels")+v3.Field("d", "status.used"), `{"extra":"kept","megs":2000}{"a":"b"}7`)
	b.Equal("v1", v1.Field("d", "spec")+v1.Field("d", "status.create")+v1.Field("d", "status.used"), `{"extra":"kept","size":"2G"}made7`)

	run.Stop()
	read := func() string {
		return fmt.Sprint(b.Client.Get(b.Ctx, client.ObjectKey{Namespace: b.Namespace, Name: "d"}, object(b, v3, "d", "{}")))
	}
	b.Contains(read(), "conversion webhook") // rather than v1's fields passed off as v3's
	v1.Patch("d", "spec: {size: 0G}")
	start(b, register)
	b.Calls.Await("update", 1)
	b.Calls.Are("create 2000", "update 2000>0")
	b.Eventually("conversion", func() bool { return read() == allowed })
	b.Equal("a zero value", v3.Field("d", "spec.megs"), "0")
}

func TestNothingIsReadBeforeASlowServerConvertsIt(t *testing.T) {
	b := bed.New(t)
	b.Install(diskCRD("Platter"))
	b.Objects("example.com/v1", "Platter").Create("d", "spec: {size: 2G}")
	// The CRD's update is acknowledged at once, and takes effect three seconds later.
	b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method != http.MethodPut || !strings.Contains(r.URL.Path, "/customresourcedefinitions/") {
			forward.ServeHTTP(w, r)
			return
		}
		late := r.WithContext(b.Ctx)
		time.AfterFunc(3*time.Second, func() { forward.ServeHTTP(httptest.NewRecorder(), late) })
		w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
		_, _ = w.Write(faultproxy.Describe(r).Body)
	})
	b.Start(func(op *runtime.Operator) {
		convertDisks(op, "Platter").OnCreate("create", func(_ context.Context, r *handler.Request[diskV3]) (any, error) {
			b.Calls.Add("create %d", r.Object.Spec.Megs)
			return nil, nil
		})
	})
	b.Calls.Await("create", 1)
	b.Calls.Are("create 2000")
}

func TestAFailedConversionSaysWhy(t *testing.T) {
	b := bed.New(t)
	start(b, func(op *runtime.Operator) { convertDisks(op, "Tape") })
	b.AwaitLog("run with --install-crds")
	b.Install(diskCRD("Tape"))
	b.AwaitLog("Webhooks registered")
	v1, v3 := b.Objects("example.com/v1", "Tape"), b.Objects("example.com/v3", "Tape")
	for size, why := range map[string]string{"panic": "panicked: boom", "huge": "invalid syntax"} {
		v1.Create(size, "spec: {size: "+size+"}")
		b.Eventually(why, func() bool {
			text := fmt.Sprint(b.Client.Get(b.Ctx, client.ObjectKey{Namespace: b.Namespace, Name: size}, object(b, v3, size, "{}")))
			return strings.Contains(text, why) && strings.Contains(text, b.Namespace+"/"+size+" from v1 to v2 (conversion_test.go:")
		})
	}
}
