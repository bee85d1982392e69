package operator

// Deployment is what the program says about its manifests.
type Deployment struct{}
