// Package kopf reads the state that a Kopf operator left on an object, and says
// how to remove it.
package kopf

// Settings describe the Kopf operator.
type Settings struct{}
