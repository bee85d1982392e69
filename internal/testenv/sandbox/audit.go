package sandbox

import "path/filepath"

// AuditedGroup has the only users whose requests the API server logs.
const AuditedGroup = "gopf:audited"

// Each request is logged before it is served, and so by the time that it has a reply.
const auditPolicy = `{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["ResponseStarted", "ResponseComplete"],
"rules": [{"level": "Metadata", "userGroups": ["` + AuditedGroup + `"]}]}`

const auditLogName = "audit.log"

// AuditLog is the path of that log, given the sandbox's Kubeconfig. It has an event in JSON on each line.
func AuditLog(kubeconfig string) string { return filepath.Join(filepath.Dir(kubeconfig), auditLogName) }
