package handler_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/timer"
)

func TestRunReportsEveryMistakeWithItsLine(t *testing.T) {
	nothing := func(context.Context, *handler.Request[corev1.Pod]) (any, error) { return nil, nil }
	op := runtime.New("Not Valid", runtime.WithWorkers(0), runtime.WithNamespaces("a/b"))
	handler.For[corev1.Pod](op, "a/b/c", "pods", handler.After("x"))
	handler.For[*corev1.Node](op, "v1", "Node", handler.Selector("a b"))
	handler.For[corev1.Pod](op, "v2", "Pod").OnEvent("elsewhere", nothing)
	pods := handler.For[corev1.Pod](op, "v1", "Pod")
	pods.OnCreate("twice", nothing)
	pods.OnUpdate("renamed", nothing, handler.Formerly("twice"))
	pods.OnCreate("conditions", nothing)
	pods.OnCreate("", nil)
	pods.OnCreate("selector", nothing, handler.Labels("a in"), handler.NoFinalizer(), handler.Guest(), handler.Option{})
	pods.OnTimer("cron", timer.Cron("61 * * * *"), nothing, handler.ResultAt("spec.x"), handler.Backoff(time.Hour, time.Second))
	pods.OnUpdate("a", nothing, handler.After("b"), handler.Field("spec.containers[0]"))
	pods.OnUpdate("b", nothing, handler.After("a", "missing"), handler.Field("metadata"))
	pods.OnDelete("late", nothing, handler.After("twice"), handler.When(func(*corev1.Node) bool { return true }))

	report := fmt.Sprint(op.Run(t.Context()))
	for _, want := range []string{
		`^operator name "Not Valid"`, `^0 is not a number of workers`, `^"a/b" is not a namespace`,
		`:21: "a/b/c" is not an apiVersion`, `:21: "pods" is not a kind`, `:21: .*After: it cannot be a default`,
		`:22: .*not a struct`, `:22: .*Selector: "a b" is not a selector`,
		`:24: Pod has handlers in both v1 and v2`,
		`:26: .*"twice" is already used at register_test.go:25`, `:27: .*reserved`, `:28: .*not a valid id`, `:28: .*function is nil`,
		`:29: .*Labels: "a in"`, `:29: .*NoFinalizer: it has no meaning for create`, `:29: .*Guest: .*pass it to handler.For`, `:29: .*Option is empty`,
		`:30: .*61`, `:30: .*outside status`, `:30: .*swap them`,
		`:31: .*cycle \(a -> b -> a\)`, `:31: .*Field: .*containers`, `:32: .*"missing"`, `:32: .*never rest`,
		`:33: .*can only wait for: delete`, `:33: .*When: its function is for v1.Node`,
	} {
		if !regexp.MustCompile("(?m)" + strings.Replace(want, ":", "^register_test.go:", strings.Count(want[:1], ":"))).MatchString(report) {
			t.Errorf("no line matches %s", want)
		}
	}
	if t.Failed() {
		t.Log(report)
	}
}

func TestDiffHas(t *testing.T) {
	diff := handler.Diff{{Path: `metadata.labels["a.b/c"]`}, {Path: "spec.disk.size"}}
	for path, want := range map[string]bool{
		"spec": true, "spec.disk.size": true, "spec.disk.size.unit": true, `spec["disk"]`: true, `metadata.labels['a.b/c']`: true,
		"spec.dis": false, "spec.disk.class": false, "metadata.labels.a": false, "spec[": false,
	} {
		if diff.Has(path) != want {
			t.Errorf("Has(%s) is %v", path, !want)
		}
	}
}

func TestDiffHasTakesAPathIntoAListForTheList(t *testing.T) {
	diff := handler.Diff{{Path: "spec.users"}, {Path: `metadata.labels["a.b"]`}}
	for path, want := range map[string]bool{
		"": true, "spec": true, "spec.users": true, "spec.users[0]": true, "spec.users[*].name": true, `spec.users[?(@.name=="ann")]`: true,
		`metadata.labels["a.b"]`: true, "metadata.labels.a": false, "spec.groups[0]": false, "spec.user": false,
	} {
		if got := diff.Has(path); got != want {
			t.Errorf("Has(%q) is %v", path, got)
		}
	}
}
