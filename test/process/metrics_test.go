package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/yaml"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/handler/external"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestMetrics(t *testing.T) {
	b := bed.New(t)
	own := prometheus.NewCounter(prometheus.CounterOpts{Name: "widgets_made_total", Help: "Widgets made."})
	b.Must(ctrlmetrics.Registry.Register(own))
	defer ctrlmetrics.Registry.Unregister(own)
	name := b.Namespace + ".example.com" // the registry is the whole process's
	op := runtime.New(name, runtime.WithMetricsAddress(anyPort), runtime.WithLeaderElection(b.Namespace), runtime.WithLeaseDuration(longLease))
	widgets := bed.Widgets(op)
	widgets.OnCreate("make", func(_ context.Context, r *bed.Request) (any, error) {
		switch r.Object.Spec.Size {
		case "flaky":
			return nil, handler.RetryAfter(time.Hour, errors.New("later"))
		case "wrong":
			return nil, handler.Permanent(errors.New("never"))
		}
		own.Inc()
		return nil, nil
	})
	widgets.OnDelete("unmake", func(_ context.Context, r *bed.Request) (any, error) {
		if r.Object.Spec.Size == "stuck" {
			return nil, handler.Permanent(errors.New("in use"))
		}
		return nil, nil
	})
	outside := b.NewOutside()
	outside.ByHand(func(things map[string]bed.Thing) { things["object-taken"] = bed.Thing{} })
	external.Manage(widgets, "thing", outside.Resource(), handler.Labels("thing"), handler.DependsOn(handler.NewDependency(op, "cloud", outside.Check)))
	b.Launch(op)
	series := func(metric, before, after string, value int) string {
		return fmt.Sprintf("\n%s{%skind=\"Widget.example.com\",operator=%q%s} %d\n", metric, before, name, after, value)
	}
	const onMake = `handler="make",`

	for size, ready := range map[string]string{"fine": "True", "stuck": "True", "flaky": "False Retrying", "wrong": "False Failed"} {
		b.Widgets.Create("object-"+size, "spec: {size: "+size+"}")
		b.Widgets.AwaitReady("object-"+size, ready)
	}
	awaitReply(b, "metrics", "/metrics",
		series("gopf_handler_calls_total", onMake, `,outcome="success"`, 2),
		series("gopf_handler_calls_total", onMake, `,outcome="retry"`, 1),
		series("gopf_handler_calls_total", onMake, `,outcome="failed"`, 1),
		series("gopf_handler_duration_seconds_count", onMake, "", 4),
		series("gopf_writes_total", "", `,outcome="success",target="object"`, 4),
		series("gopf_writes_total", "", `,outcome="success",target="status"`, 4),
		"\nwidgets_made_total 2\n")
	b.Widgets.Create("object-bad", "spec: {count: many}")
	b.Widgets.Delete("object-stuck")
	gauges := func(objects, troubled int) []string {
		return []string{
			series("gopf_objects", "", "", objects),
			series("gopf_objects_retrying", onMake, "", troubled), series("gopf_objects_failed", onMake, "", troubled),
			series("gopf_objects_stuck_deleting", "", "", troubled), series("gopf_objects_unhandled", "", "", troubled),
		}
	}
	awaitReply(b, "metrics", "/metrics", gauges(5, 1)...)

	b.Widgets.Create("object-taken", "metadata: {labels: {thing: 'yes'}}")
	awaitReply(b, "metrics", "/metrics", series("gopf_resources", `handler="thing",`, `,state="AlreadyExists"`, 1),
		fmt.Sprintf("\ngopf_dependency_up{dependency=\"cloud\",operator=%q} 1\n", name))

	page := get(b, "metrics", "/metrics")
	b.Equal("an object's name is a label", strings.Contains(page, "object-"), false)
	for _, metric := range metricsInAlerts(b) {
		b.Contains(page, "\n"+metric+"{")
	}

	for _, size := range []string{"stuck", "flaky", "wrong"} {
		b.Widgets.Patch("object-"+size, "spec: {size: fine}")
	}
	b.Widgets.Delete("object-bad")
	b.Widgets.Delete("object-taken")
	awaitReply(b, "metrics", "/metrics", append(gauges(3, 0), series("gopf_resources", `handler="thing",`, `,state="AlreadyExists"`, 0))...)
}

func TestAPauseShowsInAnEventAndAMetric(t *testing.T) {
	b := bed.New(t)
	name := b.Namespace + ".example.com"
	op := runtime.New(name, runtime.WithMetricsAddress(anyPort))
	bed.Widgets(op).OnCreate("make", b.Calls.Note("make"), handler.Labels("!ignored"))
	b.Launch(op)
	pause := func(value string) string { return "annotations: {" + name + "/gopf-paused: " + value + "}" }
	awaitPaused := func(count int) {
		awaitReply(b, "metrics", "/metrics", fmt.Sprintf("\ngopf_objects_paused{kind=\"Widget.example.com\",operator=%q} %d\n", name, count))
	}
	b.Widgets.Create("handled", "spec: {}")
	b.Widgets.AwaitReady("handled", "True")
	b.Widgets.Patch("handled", "metadata: {"+pause("'true'")+"}")
	b.Widgets.Create("new", "metadata: {"+pause("'true'")+"}")
	b.Widgets.Create("ignored", "metadata: {labels: {ignored: 'yes'}, "+pause("'true'")+"}")
	for _, object := range []string{"handled", "new"} {
		b.Contains(b.AwaitEvent(object, "Warning Paused"), name+"/gopf-paused")
	}
	b.Widgets.Patch("handled", "spec: {size: 2G}")
	b.Widgets.Settle("handled")
	b.Widgets.Settle("ignored")
	awaitPaused(2)
	b.Equal("lines about a pause", strings.Count(b.Log.String(), "The object is paused"), 2)
	b.Widgets.Patch("handled", "metadata: {"+pause("null")+"}")
	awaitPaused(1)
	b.Widgets.Delete("new")
	awaitPaused(0)
}

// metricsInAlerts lists the metrics that the example rules name.
func metricsInAlerts(b *bed.Bed) (metrics []string) {
	data, err := os.ReadFile("../../docs/alerts.yaml")
	b.Must(err)
	var file struct {
		Groups []struct{ Rules []struct{ Expr string } }
	}
	b.Must(yaml.Unmarshal(data, &file))
	for _, rule := range file.Groups[0].Rules {
		found := regexp.MustCompile(`\b(?:gopf|leader|workqueue|rest|controller)_\w+`).FindAllString(rule.Expr, -1)
		if len(found) == 0 {
			b.T.Errorf("no known metric in %s", rule.Expr)
		}
		metrics = append(metrics, found...)
	}
	return metrics
}
