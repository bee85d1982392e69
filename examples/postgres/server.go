package main

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/handler/external"
)

// server keeps each thing's owner tag in its comment. What came with PostgreSQL, and
// every superuser, reads as having another owner, so that no object can adopt it.
type server struct{ pool *pgxpool.Pool }

// exec has the server quote the values, since these statements take no parameters: %I
// is a name, and %L a text. Several statements make one transaction.
func (s server) exec(ctx context.Context, template string, values ...string) error {
	var sql string
	err := s.pool.QueryRow(ctx, "SELECT format($1, VARIADIC $2::text[])", template, values).Scan(&sql)
	if err == nil {
		_, err = s.pool.Exec(ctx, sql)
	}
	const duplicateDatabase, duplicateRole = "42P04", "42710"
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok && (failure.Code == duplicateDatabase || failure.Code == duplicateRole) {
		return external.ErrExists
	}
	return err
}

// State is what is recorded of a database.
type State struct {
	Owner string `json:"owner"`
}

func (s server) observeDatabase(ctx context.Context, r *handler.Request[Database], _ string) (*external.Found[State], error) {
	found := &external.Found[State]{ID: r.Object.Spec.Name}
	err := s.pool.QueryRow(ctx, `SELECT pg_get_userbyid(datdba), CASE WHEN oid < 16384 THEN 'postgres'
		ELSE coalesce(substring(shobj_description(oid, 'pg_database') FROM '^gopf (\w+)'), '') END
		FROM pg_database WHERE datname = $1`, found.ID).Scan(&found.State.Owner, &found.Owner)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	role, absent := ownerOf(r) // a deletion must go on without it
	if found.Owner == "" || absent == nil && role.Spec.Name != found.State.Owner {
		found.Drift = []string{"owner"}
	}
	return found, errors.Join(err, client.IgnoreNotFound(absent))
}

func ownerOf(r *handler.Request[Database]) (*Role, error) {
	return handler.Related[Role](r, apiVersion, "Role").Get(r.Object.Namespace, r.Object.Spec.Owner)
}

// createDatabase cannot tag it in the same transaction. That is drift, so alterDatabase follows.
func (s server) createDatabase(ctx context.Context, r *handler.Request[Database]) (string, error) {
	return r.Object.Spec.Name, s.exec(ctx, "CREATE DATABASE %I", r.Object.Spec.Name)
}

func (s server) alterDatabase(ctx context.Context, r *handler.Request[Database], db *external.Found[State]) error {
	role, err := ownerOf(r)
	if err != nil {
		return err
	}
	return s.exec(ctx, "ALTER DATABASE %1$I OWNER TO %2$I; COMMENT ON DATABASE %1$I IS %3$L", db.ID, role.Spec.Name, "gopf "+external.Owner(r))
}

func (s server) dropDatabase(ctx context.Context, _ *handler.Request[Database], db *external.Found[State]) error {
	return s.exec(ctx, "DROP DATABASE IF EXISTS %I WITH (FORCE)", db.ID)
}

// observeRole cannot read the password, so the comment says which version of the Secret it came from.
func (s server) observeRole(ctx context.Context, r *handler.Request[Role], _ string) (*external.Found[struct{}], error) {
	found, version := &external.Found[struct{}]{ID: r.Object.Spec.Name}, ""
	err := s.pool.QueryRow(ctx, `SELECT CASE WHEN oid < 16384 OR rolsuper THEN 'postgres' ELSE coalesce(tag[1], '') END, coalesce(tag[2], '')
		FROM pg_roles, regexp_match(shobj_description(oid, 'pg_authid'), '^gopf (\w+) (\w+)') tag
		WHERE rolname = $1`, found.ID).Scan(&found.Owner, &version)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	secret, absent := secretOf(r) // a deletion must go on without it
	if absent == nil && secret.ResourceVersion != version {
		found.Drift = []string{"password"}
	}
	return found, errors.Join(err, client.IgnoreNotFound(absent))
}

func secretOf(r *handler.Request[Role]) (*corev1.Secret, error) {
	return handler.Related[corev1.Secret](r, "v1", "Secret").Get(r.Object.Namespace, r.Object.Name)
}

func (s server) setRole(ctx context.Context, r *handler.Request[Role], verb string) error {
	secret, err := secretOf(r)
	if err != nil {
		return err
	}
	return s.exec(ctx, verb+" ROLE %1$I LOGIN PASSWORD %2$L; COMMENT ON ROLE %1$I IS %3$L",
		r.Object.Spec.Name, string(secret.Data["password"]), "gopf "+external.Owner(r)+" "+secret.ResourceVersion)
}

func (s server) createRole(ctx context.Context, r *handler.Request[Role]) (string, error) {
	return r.Object.Spec.Name, s.setRole(ctx, r, "CREATE")
}

func (s server) alterRole(ctx context.Context, r *handler.Request[Role], _ *external.Found[struct{}]) error {
	return s.setRole(ctx, r, "ALTER")
}

func (s server) dropRole(ctx context.Context, _ *handler.Request[Role], role *external.Found[struct{}]) error {
	return s.exec(ctx, "DROP ROLE IF EXISTS %I", role.ID)
}
