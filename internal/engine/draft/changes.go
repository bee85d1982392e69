package draft

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// Changes are what a call has asked to be stored on its object.
type Changes struct {
	Edits      []*Edit
	Conditions []metav1.Condition
	Results    []Result
	// Resource, unless nil, is the handler's new record of its thing. Add leaves it out.
	Resource *ledger.Resource
}

// Add appends later changes.
func (c *Changes) Add(later Changes) {
	c.Edits = append(c.Edits, later.Edits...)
	c.Conditions = append(c.Conditions, later.Conditions...)
	c.Results = append(c.Results, later.Results...)
}
