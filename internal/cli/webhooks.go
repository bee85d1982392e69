package cli

// webhookFlags adds the flags of the webhook server.
func (in *invocation) webhookFlags() {}
