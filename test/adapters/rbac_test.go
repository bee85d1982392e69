package adapters

import "github.com/gopf-dev/gopf/test/internal/bed"

// actWith has the bed's operators act as a user who has only a Role with these rules.
func actWith(b *bed.Bed, rules string) {
	b.T.Helper()
	b.Objects("rbac.authorization.k8s.io/v1", "Role").Create("operator", `{rules: [`+rules+`]}`)
	b.Objects("rbac.authorization.k8s.io/v1", "RoleBinding").Create("operator",
		`{roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: operator}, subjects: [{kind: User, name: `+b.Namespace+`}]}`)
	config, err := b.Sandbox.AddUser(b.Namespace)
	b.Must(err)
	b.UseIdentity(config)
}
