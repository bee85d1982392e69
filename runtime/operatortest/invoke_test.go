package operatortest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/handler/external"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/runtime/operatortest"
)

func database(name, size string) *Database {
	db := &Database{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "shop"}}
	db.Spec.Size = size
	return db
}

func invoke(t *testing.T, register func(*handler.Kind[Database]), in operatortest.Input[Database]) operatortest.Outcome[Database] {
	t.Helper()
	out, err := operatortest.Invoke(t.Context(), operatorWith("Database", register), "it", in)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func TestInvokeAnUpdate(t *testing.T) {
	in := operatortest.Input[Database]{Object: database("orders", "2G"), Old: database("orders", "1G"), Attempt: 3}
	out := invoke(t, func(dbs *handler.Kind[Database]) {
		dbs.OnUpdate("it", func(_ context.Context, r *request) (any, error) {
			r.Object.Spec.Size = "not an edit"
			r.Edit(func(db *Database) { db.Labels = map[string]string{"was": r.Old.Spec.Size} })
			r.SetCondition(metav1.Condition{Type: "Resized", Status: metav1.ConditionTrue, Reason: "Done"})
			r.Eventf("Normal", "Resized", "from %s", r.Object.Labels["was"])
			return fmt.Sprint(r.Diff, r.Attempt), nil
		})
	}, in)
	wantEqual(t, "outcome", []any{out.Err, out.Result, out.Events}, []any{nil, "[{spec.size 1G 2G}] 3", []string{"Normal Resized from 1G"}})
	wantEqual(t, "object", []any{out.Object.Labels, out.Object.Spec.Size, out.Conditions[0].Type}, []any{map[string]string{"was": "1G"}, "2G", "Resized"})
	wantEqual(t, "the input", in.Object, database("orders", "2G"))
}

func TestInvokeASync(t *testing.T) {
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name, Namespace: "shop"} }
	out := invoke(t, func(dbs *handler.Kind[Database]) {
		bySize := handler.NewIndex(dbs, func(db *Database) map[string]string { return map[string]string{db.Spec.Size: db.Name} })
		dbs.OnSync("it", func(ctx context.Context, r *request) (any, error) {
			children, childrenErr := handler.Children[corev1.ConfigMap](ctx, r, "v1", "ConfigMap")
			token, relatedErr := handler.Related[corev1.Secret](r, "v1", "Secret").Get("shop", "token")
			other, getErr := dbs.Get(ctx, "shop", "stock")
			kept, fresh := &corev1.ConfigMap{ObjectMeta: named("old")}, &corev1.ConfigMap{ObjectMeta: named("fresh")}
			if err := errors.Join(childrenErr, relatedErr, getErr, r.Ensure(ctx, kept), r.Ensure(ctx, fresh)); err != nil {
				return nil, err
			}
			r.Declare(&corev1.ConfigMap{ObjectMeta: named("new")})
			return []any{children[0].Name, token.Name, other.Name, kept.Data["a"], len(bySize.Get("1G"))}, nil
		}, handler.Owns("v1", "ConfigMap"), handler.Watches("v1", "Secret"))
	}, operatortest.Input[Database]{
		Object:   database("orders", "1G"),
		Children: []metav1.Object{&corev1.ConfigMap{ObjectMeta: named("old"), Data: map[string]string{"a": "b"}}},
		Related:  []metav1.Object{&corev1.Secret{ObjectMeta: named("token")}, database("stock", "1G")},
	})
	wantEqual(t, "outcome", []any{out.Err, out.Result}, []any{nil, []any{"old", "token", "stock", "b", 2}})
	wantEqual(t, "children", []any{len(out.Applied), out.Applied[0].GetName(), len(out.Declared), out.Declared[0].GetName()}, []any{1, "fresh", 1, "new"})
}

type permit struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Enabled bool   `json:"enabled" default:"true"`
		Note    string `json:"note,omitempty"`
		Uses    int    `json:"uses"`
	} `json:"spec"`
}

func TestInvokeTreatsChildrenAsAnOperatorDoes(t *testing.T) {
	secret := func(name string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string][]byte{"key": []byte(name + "-value")}}
	}
	newOperator := func() *runtime.Operator {
		op := runtime.New("databases.example.com")
		permits := handler.For[permit](op, "example.com/v1", "Permit", handler.DefineCRD())
		handler.For[Database](op, "example.com/v1", "Database").OnSync("it", func(ctx context.Context, r *request) (any, error) {
			child := &permit{ObjectMeta: metav1.ObjectMeta{Name: "p", Annotations: r.Object.Annotations}}
			child.Spec.Note = "n"
			r.Declare(permits.Object(child), secret("declared"))
			_, err := handler.Related[corev1.Secret](r, "v1", "Secret").Get("shop", "related")
			err = errors.Join(err, r.Apply(ctx, secret("applied")), r.Ensure(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "ensured"}}))
			r.Eventf("Normal", "Said", "declared-value related-value applied-value ensured-value")
			return nil, err
		}, handler.Owns("example.com/v1", "Permit"), handler.Owns("v1", "Secret"), handler.Watches("v1", "Secret"))
		return op
	}
	db := database("orders", "1G")
	db.Annotations = map[string]string{"team": "north", "other.example.com/gopf-paused": "true"}
	out, err := operatortest.Invoke(t.Context(), newOperator, "it", operatortest.Input[Database]{
		Object: db, Children: []metav1.Object{secret("ensured")}, Related: []metav1.Object{secret("related")},
	})
	if err = errors.Join(err, out.Err); err != nil {
		t.Fatal(err)
	}
	wantEqual(t, "the spec", jsondoc.Text(out.Declared[0].Object["spec"]), `{"enabled":false,"note":"n"}`)
	wantEqual(t, "the annotations", out.Declared[0].GetAnnotations(), map[string]string{"team": "north"})
	wantEqual(t, "Events", out.Events, []string{"Normal Said [redacted] [redacted] [redacted] [redacted]"})
}

func TestInvokeFailures(t *testing.T) {
	for want, fn := range map[string]handler.Func[Database]{
		"false true 1m0s not yet": func(context.Context, *request) (any, error) { return nil, handler.Wait(time.Minute, "not yet") },
		"false false 1s busy": func(context.Context, *request) (any, error) {
			return nil, handler.RetryAfter(time.Second, errors.New("busy"))
		},
		"true false 0s its result cannot be stored": func(context.Context, *request) (any, error) { return make(chan int), nil },
		"the handler panicked: oops":                func(context.Context, *request) (any, error) { panic("oops") },
		"set Input.Client":                          provision,
		"Declare is for sync handlers":              func(_ context.Context, r *request) (any, error) { r.Declare(); return nil, nil },
		"metadata.name cannot be changed": func(_ context.Context, r *request) (any, error) {
			r.Edit(func(db *Database) { db.Name = "other" })
			return nil, nil
		},
	} {
		out := invoke(t, func(dbs *handler.Kind[Database]) { dbs.OnCreate("it", fn) }, operatortest.Input[Database]{Object: &Database{}})
		wantText(t, fmt.Sprint(out.Permanent, out.Waits, out.Delay, out.Err), want)
	}
	_, err := operatortest.Invoke(t.Context(), newOperator, "provison", operatortest.Input[Database]{})
	wantText(t, fmt.Sprint(err), `no handler "provison"`, `"provision"`)
	_, err = operatortest.Invoke(t.Context(), newOperator, "provision", operatortest.Input[Database]{})
	wantText(t, fmt.Sprint(err), "Input.Object is nil")
}

func TestInvokeAFinalizingSync(t *testing.T) {
	holding := func(value string) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "kept", Namespace: "shop"}, Data: map[string]string{"a": value}}
	}
	db := database("orders", "1G")
	db.Finalizers, db.DeletionTimestamp = []string{"example.com/earlier", "example.com/other"}, new(metav1.Now())
	out := invoke(t, func(dbs *handler.Kind[Database]) {
		dbs.OnSync("it", func(ctx context.Context, r *request) (any, error) {
			same, sameErr := r.UpToDate(ctx, holding("old"))
			other, otherErr := r.UpToDate(ctx, holding("new"))
			r.Keep(holding("new"))
			r.Finalized()
			return []bool{same, other}, errors.Join(sameErr, otherErr)
		}, handler.Owns("v1", "ConfigMap"), handler.Finalizes(), handler.ReplacesFinalizer("example.com/earlier"))
	}, operatortest.Input[Database]{Object: db, Children: []metav1.Object{holding("old")}})
	wantEqual(t, "outcome", []any{out.Err, out.Result, len(out.Declared), out.Finalized, out.Object.Finalizers}, []any{nil, []bool{true, false}, 1, true, []string{"example.com/other"}})
}

type port struct {
	Number   int    `json:"number"`
	Protocol string `json:"protocol" default:"TCP"`
}

type server struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Plan     string          `json:"plan" default:"free"`
		Replicas *int            `json:"replicas,omitempty" default:"3"`
		Backup   bool            `json:"backup,omitempty" default:"true"`
		Ports    []port          `json:"ports" default:"[{\"number\":80}]"`
		Named    map[string]port `json:"named"`
	} `json:"spec"`
}

func TestInvokeAppliesDefaults(t *testing.T) {
	newOperator := func() *runtime.Operator {
		op := runtime.New("servers.example.com")
		handler.For[server](op, "example.com/v1", "Server", handler.DefineCRD()).OnUpdate("it", func(_ context.Context, r *handler.Request[server]) (any, error) {
			return jsondoc.Text([]any{r.Old.Spec, r.Object.Spec}), nil
		})
		return op
	}
	given := &server{}
	given.Spec.Plan, given.Spec.Replicas = "paid", new(0)
	given.Spec.Ports, given.Spec.Named = []port{{53, "UDP"}, {Number: 443}}, map[string]port{"ssh": {Number: 22}}
	out, err := operatortest.Invoke(t.Context(), newOperator, "it", operatortest.Input[server]{Object: given, Old: &server{}})
	wantEqual(t, "the old and the new spec", []any{err, out.Result}, []any{nil, `[` +
		`{"plan":"free","replicas":3,"backup":true,"ports":[{"number":80,"protocol":"TCP"}],"named":null},` +
		`{"plan":"paid","replicas":0,"backup":true,"ports":[{"number":53,"protocol":"UDP"},{"number":443,"protocol":"TCP"}],"named":{"ssh":{"number":22,"protocol":"TCP"}}}]`})
	wantEqual(t, "the input", given.Spec.Backup, false)
}

func TestInvokeLooksOnceAtAResource(t *testing.T) {
	var owner string
	register := func(dbs *handler.Kind[Database]) {
		external.Manage(dbs, "it", external.Resource[Database, string]{
			Observe: func(context.Context, *request, string) (*external.Found[string], error) {
				return map[bool]*external.Found[string]{true: {ID: "7", Owner: owner, State: "up"}}[owner != ""], nil
			},
			Create: func(_ context.Context, r *request) (string, error) { owner = external.Owner(r); return "7", nil },
			Delete: func(context.Context, *request, *external.Found[string]) error { owner = ""; return nil },
		})
	}
	db := database("orders", "1G")
	out := invoke(t, register, operatortest.Input[Database]{Object: db})
	wantEqual(t, "a creation", []any{out.Err, out.Result, out.Object.Annotations}, []any{nil, "up", map[string]string{"databases.example.com/gopf-id-it": owner + ":7"}})
	wantText(t, fmt.Sprint(invoke(t, register, operatortest.Input[Database]{Object: database("other", "1G")}).Err), "another owner's tag")
	db.DeletionTimestamp = new(metav1.Now())
	out = invoke(t, register, operatortest.Input[Database]{Object: db})
	wantEqual(t, "a deletion", []any{out.Err, out.Finalized, owner}, []any{nil, true, ""})
}
