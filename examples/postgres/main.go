// Postgres is an operator that keeps roles and databases in a PostgreSQL server.
// Run it with: PGHOST=… PGUSER=… PGPASSWORD=… go run . --install-crds
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/handler/external"
	"github.com/gopf-dev/gopf/runtime"
)

const apiVersion = "postgres.example.com/v1"

// Common is what both specs have. PostgreSQL would cut a name of over 63 bytes short.
type Common struct {
	Name           string `json:"name" required:"true" immutable:"true" pattern:"^[ -~]{1,63}$"`
	Adopt          bool   `json:"adopt"`
	DeletionPolicy string `json:"deletionPolicy" enum:"Delete,Retain" default:"Delete"`
}

// Role is a login, with its password in a Secret of the same name.
type Role struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Common
		Rotation int `json:"rotation" description:"Change it for a new password."`
	} `json:"spec"`
}

// Database is a database that belongs to a Role.
type Database struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Common
		Owner string `json:"owner" required:"true" min:"1"`
	} `json:"spec"`
}

// State is what is recorded of a database.
type State struct {
	Owner string `json:"owner"`
}

func main() {
	pool, err := pgxpool.New(context.Background(), "") // it connects when it is first used
	if err != nil {
		log.Fatal(err)
	}
	newOperator(pool).Main()
}

func newOperator(pool *pgxpool.Pool) *runtime.Operator {
	op, pg := runtime.New("postgres.example.com", runtime.WithDeployment(connectBySecret)), server{pool}
	needsServer := handler.DependsOn(handler.NewDependency(op, "postgres", pool.Ping))
	roles := handler.For[Role](op, apiVersion, "Role", handler.DefineCRD())
	dbs := handler.For[Database](op, apiVersion, "Database", handler.DefineCRD(),
		handler.Requires(roles, func(db *Database) string { return db.Spec.Owner }))

	roles.OnSync("secret", keepSecret, handler.Owns("v1", "Secret"))
	external.Manage(roles, "role", external.Resource[Role, struct{}]{
		Name:            func(role *Role) string { return role.Spec.Name },
		Observe:         pg.observeRole,
		Create:          pg.createRole,
		Update:          pg.alterRole,
		Delete:          pg.dropRole,
		Adopt:           func(role *Role) bool { return role.Spec.Adopt },
		Retain:          func(role *Role) bool { return role.Spec.DeletionPolicy == "Retain" },
		CreateIfMissing: true, // unlike a database, a role holds no data
	}, needsServer, handler.After("secret"), handler.Watches("v1", "Secret"))
	external.Manage(dbs, "database", external.Resource[Database, State]{
		Name:    func(db *Database) string { return db.Spec.Name },
		Observe: pg.observeDatabase,
		Create:  pg.createDatabase,
		Update:  pg.alterDatabase,
		Delete:  pg.dropDatabase,
		Adopt:   func(db *Database) bool { return db.Spec.Adopt },
		Retain:  func(db *Database) bool { return db.Spec.DeletionPolicy == "Retain" },
	}, needsServer, handler.Watches(apiVersion, "Role"))
	return op
}

// connectBySecret gives the deployed operator PGHOST, PGUSER and PGPASSWORD from the Secret "postgres".
func connectBySecret(d *appsv1.Deployment) {
	secret := corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "postgres"}}
	d.Spec.Template.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: &secret}}
}

// keepSecret makes up a password for each rotation. It is stored before the server gets
// it, so no crash leaves a role with a password that nobody knows.
func keepSecret(ctx context.Context, r *handler.Request[Role]) (any, error) {
	secrets, err := handler.Children[corev1.Secret](ctx, r, "v1", "Secret")
	password, rotation := "", fmt.Sprint(r.Object.Spec.Rotation)
	if len(secrets) > 0 && string(secrets[0].Data["rotation"]) == rotation {
		password = string(secrets[0].Data["password"])
	}
	r.Declare(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: r.Object.Name}, Data: map[string][]byte{
		"username": []byte(r.Object.Spec.Name), "password": []byte(cmp.Or(password, rand.Text())), "rotation": []byte(rotation),
	}})
	return nil, err // after an error, nothing is applied
}

// server keeps each thing's owner tag in its comment. What came with PostgreSQL, and
// every administrator, reads as having another owner, so that no object can adopt it.
// Names are immutable, so it can look by name. Were they not, it would have to go by the id.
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

func (s server) observeDatabase(ctx context.Context, r *handler.Request[Database], _ string) (*external.Found[State], error) {
	found := &external.Found[State]{ID: r.Object.Spec.Name}
	err := s.pool.QueryRow(ctx, `SELECT pg_get_userbyid(datdba), CASE WHEN oid < 16384 THEN 'postgres'
		ELSE coalesce(substring(shobj_description(oid, 'pg_database') FROM '^gopf (\w+)'), '') END
		FROM pg_database WHERE datname = $1`, found.ID).Scan(&found.State.Owner, &found.Owner)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	// A Role that is gone must not fail the look that a deletion needs.
	role, absent := handler.Related[Role](r, apiVersion, "Role").Get(r.Object.Namespace, r.Object.Spec.Owner)
	if absent != nil || found.Owner == "" || role.Spec.Name != found.State.Owner {
		found.Drift = []string{"owner"}
	}
	return found, err
}

// createDatabase cannot tag it in the same transaction. That is drift, so alterDatabase follows.
func (s server) createDatabase(ctx context.Context, r *handler.Request[Database]) (string, error) {
	return r.Object.Spec.Name, s.exec(ctx, "CREATE DATABASE %I", r.Object.Spec.Name)
}

func (s server) alterDatabase(ctx context.Context, r *handler.Request[Database], db *external.Found[State]) error {
	role, err := handler.Related[Role](r, apiVersion, "Role").Get(r.Object.Namespace, r.Object.Spec.Owner)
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
	err := s.pool.QueryRow(ctx, `SELECT CASE WHEN oid < 16384 OR rolsuper OR rolcreaterole THEN 'postgres' ELSE coalesce(tag[1], '') END, coalesce(tag[2], '')
		FROM pg_roles, regexp_match(shobj_description(oid, 'pg_authid'), '^gopf (\w+) ?(\w*)') tag
		WHERE rolname = $1`, found.ID).Scan(&found.Owner, &version)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	secret, absent := handler.Related[corev1.Secret](r, "v1", "Secret").Get(r.Object.Namespace, r.Object.Name)
	if absent != nil || secret.ResourceVersion != version {
		found.Drift = []string{"password"}
	}
	return found, err
}

// createRole leaves the password to alterRole: any failure here would count as an attempt.
func (s server) createRole(ctx context.Context, r *handler.Request[Role]) (string, error) {
	return r.Object.Spec.Name, s.exec(ctx, "CREATE ROLE %1$I; COMMENT ON ROLE %1$I IS %2$L", r.Object.Spec.Name, "gopf "+external.Owner(r))
}

func (s server) alterRole(ctx context.Context, r *handler.Request[Role], role *external.Found[struct{}]) error {
	secret, err := handler.Related[corev1.Secret](r, "v1", "Secret").Get(r.Object.Namespace, r.Object.Name)
	if err != nil {
		return err
	}
	return s.exec(ctx, "ALTER ROLE %1$I LOGIN PASSWORD %2$L; COMMENT ON ROLE %1$I IS %3$L",
		role.ID, string(secret.Data["password"]), "gopf "+external.Owner(r)+" "+secret.ResourceVersion)
}

func (s server) dropRole(ctx context.Context, _ *handler.Request[Role], role *external.Found[struct{}]) error {
	return s.exec(ctx, "DROP ROLE IF EXISTS %I", role.ID)
}
