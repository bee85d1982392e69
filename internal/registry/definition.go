package registry

// Definition is what the user said of a kind's CRD.
type Definition struct{}
