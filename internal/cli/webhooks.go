package cli

// webhookFlags adds the flags of the webhook server, if the program has webhooks.
func (in *invocation) webhookFlags() {
	if !in.operator.Registry.HasWebhooks() {
		return
	}
	w := &in.operator.Webhooks
	in.flags.StringVar(&w.Namespace, "webhook-namespace", w.Namespace, "namespace that the operator is deployed in, with the Services from its manifests")
	in.flags.StringVar(&w.URL, "webhook-url", w.URL, "https://host:port at which a remote API server reaches this process")
	in.flags.StringVar(&w.Address, "webhook-address", w.Address, "host:port to serve webhooks on (default: the URL's port, :9443 when deployed, else a free port on loopback)")
	in.flags.StringVar(&w.CertDir, "webhook-cert-dir", w.CertDir, "directory with tls.crt, tls.key and perhaps ca.crt (default: self-made certificates)")
}
