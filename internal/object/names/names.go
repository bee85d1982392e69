// Package names derives every key that an operator puts on objects from the
// operator's name. They are part of the stored format and never change.
package names

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Operator is an operator's name.
type Operator string

// StatusField is the key in status under which each operator's ledger lives.
const StatusField = "gopf"

// Validate says why the name cannot prefix a finalizer or be a label's value.
func (o Operator) Validate() error {
	if len(o) > validation.DNS1123LabelMaxLength || len(validation.IsDNS1123Subdomain(string(o))) > 0 {
		return fmt.Errorf("operator name %q is not valid: use at most 63 lower-case letters, digits, '-' and '.', such as \"databases.example.com\"", string(o))
	}
	return nil
}

// Finalizer holds an object until its delete handlers are done.
func (o Operator) Finalizer() string { return string(o) + "/finalizer" }

// Ledger is the annotation that holds the ledger where status cannot.
func (o Operator) Ledger() string { return o.Key("ledger") }

// Paused is the annotation that, when "true", keeps the operator off an object.
func (o Operator) Paused() string { return o.Key("paused") }

// Retry is the annotation whose every new value revives failed handlers.
func (o Operator) Retry() string { return o.Key("retry") }

// RetryOfAll begins the value that the retry command sets on every object of a kind.
const RetryOfAll = "all/"

// IsSingleRetry reports whether a value of the Retry annotation was meant for its one object.
func IsSingleRetry(value string) bool { return value != "" && !strings.HasPrefix(value, RetryOfAll) }

// Trigger is the annotation whose every new value has sync handlers called and waits ended.
func (o Operator) Trigger() string { return o.Key("trigger") }

// ResourceID is the annotation that keeps the id of a thing outside the cluster.
func (o Operator) ResourceID(handler string) string { return o.Key("id-" + handler) }

// Held is the label that keeps an object in sight after it leaves a selector.
func (o Operator) Held() string { return o.Key("held") }

// Key is a label or annotation of this operator that is no part of any essence.
func (o Operator) Key(name string) string { return string(o) + "/gopf-" + name }

// IsKey reports whether a label or annotation belongs to any gopf operator.
func IsKey(key string) bool { return strings.Contains(key, "/gopf-") }
