package registry

// Webhooks are the handlers of a kind that the API server calls.
type Webhooks struct{}
