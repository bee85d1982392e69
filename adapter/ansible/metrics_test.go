package ansible

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/gopf-dev/gopf/internal/kube/freeport"
)

func TestRolesPostMetrics(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	port, release, err := freeport.Reserve(t.Context(), "127.0.0.1")
	must(err)
	defer release()
	address := fmt.Sprint("127.0.0.1:", port)
	for range 2 { // the second finds the port taken, and lets its operator run
		s := &metricServer{address: address}
		must(s.start(t.Context()))
		defer func() { must(s.stop(t.Context())) }()
	}
	defer func() {
		for name, m := range roleMetrics.byName {
			ctrlmetrics.Registry.Unregister(m.Collector)
			delete(roleMetrics.byName, name)
		}
	}()
	for _, c := range [][2]string{
		{`"name": "runs", "description": "Runs.", "counter": {"increment": true, "add": null}`, ""},
		{`"name": "runs", "counter": {"add": 2}`, ""},
		{`"name": "level", "gauge": {"set": 9}`, ""},
		{`"name": "level", "gauge": {"set": 0}`, ""},
		{`"name": "level", "gauge": {"decrement": true}`, ""},
		{`"name": "level", "gauge": {"subtract": 2}`, ""},
		{`"name": "took", "histogram": {"observe": 2}`, ""},
		{`"name": "size", "summary": {"observe": 5}`, ""},
		{`"name": "runs", "counter": {"add": -1}`, "cannot go down"},
		{`"name": "runs", "gauge": {}`, "is a counter already"},
		{`"name": "runs"`, "exactly one"},
		{`"name": "took_count", "gauge": {}`, "needs another name"},
		{`"gauge": {}`, "needs another name"},
	} {
		reply, err := http.Post("http://"+address+"/metrics", "application/json", strings.NewReader("{"+c[0]+"}"))
		must(err)
		body, err := io.ReadAll(reply.Body)
		must(err)
		must(reply.Body.Close())
		if (reply.StatusCode == http.StatusOK) != (c[1] == "") || !strings.Contains(string(body), c[1]) {
			t.Errorf("%s: got %s %s", c[0], reply.Status, body)
		}
	}
	families, err := ctrlmetrics.Registry.Gather()
	must(err)
	var scraped strings.Builder
	for _, family := range families {
		_, err := expfmt.MetricFamilyToText(&scraped, family)
		must(err)
	}
	for _, want := range []string{"# HELP runs Runs.", "\nruns 3\n", "\nlevel -3\n", `took_bucket{le="2.5"} 1`, "size_sum 5"} {
		if !strings.Contains(scraped.String(), want) {
			t.Errorf("%q is missing from:\n%s", want, &scraped)
		}
	}
}
