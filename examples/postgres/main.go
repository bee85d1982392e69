// Postgres is an operator that keeps roles and databases in a PostgreSQL server.
// Run it with: PGHOST=… PGUSER=… PGPASSWORD=… go run . --install-crds
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log"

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
	roles.OnSync("secret", keepSecret, handler.Owns("v1", "Secret"))
	external.Manage(roles, "role", external.Resource[Role, struct{}]{
		Name:    func(role *Role) string { return role.Spec.Name },
		Observe: pg.observeRole,
		Create:  pg.createRole,
		Update:  pg.alterRole,
		Delete:  pg.dropRole,
		Adopt:   func(role *Role) bool { return role.Spec.Adopt },
		Retain:  func(role *Role) bool { return role.Spec.DeletionPolicy == "Retain" },

		CreateIfMissing: true, // unlike a database, a role holds no data
	}, needsServer, handler.After("secret"), handler.Watches("v1", "Secret"))

	dbs := handler.For[Database](op, apiVersion, "Database", handler.DefineCRD(),
		handler.Requires(roles, func(db *Database) string { return db.Spec.Owner }))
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
	if err != nil {
		return nil, err
	}
	password, rotation := "", fmt.Sprint(r.Object.Spec.Rotation)
	if len(secrets) > 0 && string(secrets[0].Data["rotation"]) == rotation {
		password = string(secrets[0].Data["password"])
	}
	r.Declare(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: r.Object.Name}, Data: map[string][]byte{
		"username": []byte(r.Object.Spec.Name), "password": []byte(cmp.Or(password, rand.Text())), "rotation": []byte(rotation),
	}})
	return nil, nil
}
