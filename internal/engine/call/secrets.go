package call

import (
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/data/redact"
)

// Redact is part of registry.Session.
func (c *Call) Redact(values []string) { c.Conceal(redact.Of(values...)) }

// Conceal masks more values in the call's messages.
func (c *Call) Conceal(more redact.Secrets) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.concealed = append(c.concealed, more...)
}

// ownSecrets are the object's secret values, in each state that the handler may have seen.
func (c *Call) ownSecrets() redact.Secrets {
	paths := c.setting.Kind.SecretPaths
	if len(paths) == 0 {
		return nil
	}
	c.mu.Lock()
	edited := c.edited
	c.mu.Unlock()
	return redact.Collect(paths, c.Object.Doc(), jsondoc.Parse(c.Old), c.host.Latest().Doc(), edited)
}

// Hide masks every secret value that the call has come across.
func (c *Call) Hide(text string) string {
	c.mu.Lock()
	concealed := c.concealed
	c.mu.Unlock()
	return c.ownSecrets().Plus(concealed).Plus(c.setting.Secrets.In(text)).Hide(text)
}

// Describe gives an error as it may be stored and posted.
func (c *Call) Describe(err error) (text string) {
	defer func() {
		if recover() != nil { // a nil pointer in an error, most likely
			text = "the handler returned an error whose Error method panics"
		}
	}()
	return redact.Cut(c.Hide(err.Error()))
}
