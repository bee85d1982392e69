//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	corev1 "k8s.io/api/core/v1"

	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/runtime/operatortest"
)

func TestMain(m *testing.M) {
	operatortest.Main(m, func() *runtime.Operator { return newOperator(nil) }) // it is only asked for its CRDs
}

// site is one run's part of the cluster and of the server. Its names in the server begin with its namespace.
type site struct {
	*operatortest.Env
	pool *pgxpool.Pool
}

func (s site) must(err error) {
	s.T.Helper()
	if err != nil {
		s.T.Fatal(err)
	}
}

func (s site) apply(kind, name string, spec map[string]any) operatortest.Object {
	s.T.Helper()
	manifest, err := json.Marshal(map[string]any{"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"name": name}, "spec": spec})
	s.must(err)
	return s.ApplyYAML(string(manifest))[0]
}

func (s site) byHand(template string, values ...string) {
	s.T.Helper()
	s.must(server{s.pool}.exec(s.T.Context(), template, values...))
}

// catalog lists the site's roles and databases, with their owner tags.
func (s site) catalog() []string {
	s.T.Helper()
	rows, _ := s.pool.Query(s.T.Context(), `
		SELECT concat_ws(' ', 'role', rolname, split_part(shobj_description(oid, 'pg_authid'), ' ', 2)) FROM pg_roles WHERE starts_with(rolname, $1)
		UNION SELECT concat_ws(' ', 'database', datname, 'of', pg_get_userbyid(datdba), shobj_description(oid, 'pg_database')) FROM pg_database WHERE starts_with(datname, $1)
		ORDER BY 1`, s.Namespace)
	lines, err := pgx.CollectRows(rows, pgx.RowTo[string])
	s.must(err)
	return lines
}

func (s site) has(count int) {
	s.T.Helper()
	if found := s.catalog(); len(found) != count {
		s.T.Fatalf("the server has %q, want %d things", found, count)
	}
}

func (s site) password(role string) string {
	s.T.Helper()
	var secret corev1.Secret
	s.Object("v1", "Secret", role).Get(&secret)
	return string(secret.Data["password"])
}

// logIn also makes a table, which only the database's owner may.
func (s site) logIn(user, password, database string) error {
	config := s.pool.Config().ConnConfig
	config.User, config.Password, config.Database = user, password, database
	conn, err := pgx.ConnectConfig(s.T.Context(), config)
	if err != nil {
		return err
	}
	defer func() { s.must(conn.Close(s.T.Context())) }()
	_, err = conn.Exec(s.T.Context(), "CREATE SCHEMA IF NOT EXISTS shop; CREATE TABLE IF NOT EXISTS shop.orders ()")
	return err
}

func (s site) settle(reason string, objects ...operatortest.Object) {
	s.T.Helper()
	s.Settle()
	for _, o := range objects {
		if ready := o.Condition("Ready"); ready.Reason != reason {
			s.T.Fatalf("%s is %s (%s), want %s", o, ready.Reason, ready.Message, reason)
		}
	}
}

func TestAgainstPostgreSQL(t *testing.T) {
	pool := startPostgres(t)
	operator := func() *runtime.Operator { return newOperator(pool) }
	for name, test := range map[string]func(site){
		"the sample": theSample, "hostile text": hostileText, "things dropped by hand": droppedByHand, "adoption and retention": adoptionAndRetention,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(site{operatortest.StartWith(t, operator, operatortest.AsDeployed()), pool})
		})
	}
	t.Run("crashes", func(t *testing.T) {
		t.Parallel()
		operatortest.Crash(t, operator, func(e *operatortest.Env) { life(site{e, pool}) },
			operatortest.AsDeployed(), operatortest.Ignore("Secret", "data.password"),
			operatortest.Outside(func(e *operatortest.Env) any { return site{e, pool}.catalog() }))
	})
}

func life(s site) {
	name := s.Namespace
	role := s.apply("Role", "shop", map[string]any{"name": name})
	db := s.apply("Database", "orders", map[string]any{"name": name, "owner": "shop"})
	s.settle("Succeeded", role, db)
	first := s.password("shop")
	s.must(s.logIn(name, first, name))

	role.Patch("spec: {rotation: 1}")
	s.Settle()
	if s.must(s.logIn(name, s.password("shop"), name)); s.logIn(name, first, name) == nil {
		s.T.Error("the old password still works")
	}

	role.Delete()
	db.Delete()
	s.Settle()
	s.has(0)
}

func theSample(s site) {
	s.settle("Succeeded", s.ApplyFile("sample.yaml")...)
	s.must(s.logIn("shop", s.password("shop"), "orders"))
}

func hostileText(s site) {
	name := s.Namespace + `"; DROP ROLE admin; --' %s $1 \`
	const password = `'; ALTER ROLE admin NOLOGIN; --\' %L $$ "`
	role := s.apply("Role", "shop", map[string]any{"name": name})
	db := s.apply("Database", "orders", map[string]any{"name": name, "owner": "shop"})
	s.settle("Succeeded", role, db)
	s.Object("v1", "Secret", "shop").Patch(fmt.Sprintf("stringData: {password: %q}", password))
	s.Settle()
	s.must(s.logIn(name, password, name))
	s.has(2)

	s.Object("v1", "Namespace", s.Namespace).Delete()
	s.Eventually("the objects to go", func() bool { return !role.Exists() && !db.Exists() })
	s.has(0)
}

func droppedByHand(s site) {
	name := s.Namespace
	role := s.apply("Role", "shop", map[string]any{"name": name})
	db := s.apply("Database", "orders", map[string]any{"name": name, "owner": "shop"})
	s.settle("Succeeded", role, db)
	before := s.catalog()
	s.byHand("REASSIGN OWNED BY %1$I TO admin; DROP ROLE %1$I", name)
	s.Advance(5 * time.Minute)
	if s.settle("Succeeded", role, db); !slices.Equal(s.catalog(), before) {
		s.T.Errorf("the server has %q, want %q", s.catalog(), before)
	}
	s.must(s.logIn(name, s.password("shop"), name))

	s.byHand("DROP DATABASE %I WITH (FORCE)", name)
	s.Advance(5 * time.Minute)
	s.settle("Missing", db)
	s.has(1)
}

func adoptionAndRetention(s site) {
	name := s.Namespace
	s.byHand("CREATE ROLE %I", name)
	s.byHand("CREATE DATABASE %I", name)
	role := s.apply("Role", "shop", map[string]any{"name": name, "deletionPolicy": "Retain"})
	db := s.apply("Database", "orders", map[string]any{"name": name, "owner": "shop", "deletionPolicy": "Retain"})
	s.settle("AlreadyExists", role, s.apply("Role", "admin", map[string]any{"name": "admin", "adopt": true}))
	s.byHand("CREATE ROLE %I CREATEROLE", "manager of "+name)
	s.settle("AlreadyExists", s.apply("Role", "manager", map[string]any{"name": "manager of " + name, "adopt": true}))
	role.Patch("spec: {adopt: true}")
	s.settle("AlreadyExists", db, s.apply("Database", "template", map[string]any{"name": "template1", "owner": "shop", "adopt": true}))
	db.Patch("spec: {adopt: true}")
	s.settle("Succeeded", role, db)
	s.must(s.logIn(name, s.password("shop"), name))

	db.Delete()
	s.Object(apiVersion, "Database", "template").Delete()
	role.Delete()
	if s.Settle(); role.Exists() || db.Exists() {
		s.T.Error("a retained thing keeps its object")
	}
	s.has(2)
}
