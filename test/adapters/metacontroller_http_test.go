package adapters

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestMetacontrollerBadAnswersDeleteNothing(t *testing.T) {
	b := bed.New(t)
	text := func(body string) func(metaCall) { return func(c metaCall) { _, _ = io.WriteString(c.w, body) } }
	bad := map[string]func(metaCall){
		"over the limit of 32 MiB": func(c metaCall) {
			for chunk := make([]byte, 1<<20); ; {
				if _, err := c.w.Write(chunk); err != nil {
					return
				}
			}
		},
		"broke off":                  func(c metaCall) { c.w.Header().Set("Content-Length", "99"); text(`{}`)(c) },
		"status 500":                 func(c metaCall) { http.Error(c.w, "{}", http.StatusInternalServerError) },
		"status 307":                 func(c metaCall) { http.Redirect(c.w, c.r, "/other", http.StatusTemporaryRedirect) },
		"status 304":                 func(c metaCall) { c.w.WriteHeader(http.StatusNotModified) },
		"unexpected end of JSON":     text(``),
		"invalid character":          text(`{} <html>`),
		"not a JSON object":          text(`null`),
		"cannot unmarshal object":    text(`{"children": {}}`),
		`must be spelled "children"`: text(`{"status": {}, "Children": []}`),
		`has the key "error"`:        text(`{"error": "no database"}`),
		"child 1 lacks":              text(`{"children": [null]}`),
		"use one version":            text(`{"children": [{"apiVersion": "v2", "kind": "ConfigMap", "metadata": {"name": "x"}}]}`),
		"names to strings":           text(`{"children": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "x", "labels": {"n": 1}}}]}`),
		"declared twice":             func(c metaCall) { c.reply(`children: %s`, metaConfigMaps("x x", "")) },
	}
	newMetaHook(b, func(c metaCall) {
		if answer := bad[c.spec("fault")]; answer != nil {
			answer(c)
		} else {
			metaBySpec(c)
		}
	}).run(metaComposite(metaGenerated, metaChildren("configmaps", ""), `hooks: {sync: {webhook: {url: "http://example.com/", timeout: 5m}}}`))
	parents := map[string]string{}
	for message := range bad {
		name := fmt.Sprint("w", len(parents))
		parents[name] = message
		b.Widgets.Create(name, `spec: {names: `+name+`}`)
	}
	for name, message := range parents {
		b.Widgets.Await(name, "status.seen", name)
		b.Widgets.Patch(name, fmt.Sprintf(`spec: {fault: %q}`, message))
		b.AwaitEvent(name, message)
		b.Equal("child kept after "+message, b.Objects("v1", "ConfigMap").Get(name) != nil, true)
		b.Widgets.Delete(name) // ends the retries
	}
}

func TestMetacontrollerHangingHookDeletesNothing(t *testing.T) {
	b := bed.New(t)
	parent, maps := b.Widgets.Create("w", `spec: {}`), b.Objects("v1", "ConfigMap")
	maps.Create("a", fmt.Sprintf(`metadata: {%s, labels: {controller-uid: %q}}`, metaOwner(parent), parent.GetUID()))
	newMetaHook(b, func(c metaCall) {
		c.reply(`children: []`)
		c.w.(http.Flusher).Flush()
		<-c.r.Context().Done()
	}).run(metaComposite(metaGenerated, metaChildren("configmaps", ""), `hooks: {sync: {webhook: {url: "http://example.com/", timeout: 500ms}}}`))
	b.AwaitEvent("w", "no whole answer within 500ms")
	b.Equal("child kept", maps.Get("a") != nil, true)
}

func TestMetacontrollerStrictMode(t *testing.T) {
	t.Parallel()
	for settings, strict := range map[string]bool{
		`webhook: {`: false, `webhook: {responseUnMarshallMode: strict, `: true,
		`version: v2, webhook: {`: true, `version: v2, webhook: {responseUnMarshallMode: loose, `: false,
	} {
		t.Run(settings, func(t *testing.T) {
			b := bed.New(t)
			newMetaHook(b, func(c metaCall) { c.reply(`{status: {ok: true}, extra: 1}`) }).
				run(metaComposite(metaGenerated, `hooks: {sync: {`+settings+`url: "http://example.com/"}}}`))
			b.Widgets.Create("w", `spec: {}`)
			if strict {
				b.AwaitEvent("w", `unknown field "extra"`)
			} else {
				b.Widgets.Await("w", "status.ok", "true")
			}
		})
	}
}

func TestMetacontrollerRetryAfterAndETag(t *testing.T) {
	b := bed.New(t)
	var calls atomic.Int64
	newMetaHook(b, func(c metaCall) {
		switch {
		case calls.Add(1) == 1:
			c.w.Header().Set("Retry-After", "600")
			c.w.WriteHeader(http.StatusTooManyRequests)
		case c.r.Header.Get("If-None-Match") == `"one"`:
			c.w.WriteHeader(http.StatusNotModified)
		default:
			b.Calls.Add("whole answer")
			c.w.Header().Set("ETag", `"one"`)
			c.reply(`children: %s`, metaConfigMaps("a", "v"))
		}
	}).run(metaComposite(metaGenerated, metaChildren("configmaps", ""), `hooks: {sync: {webhook: {url: "http://example.com/", etag: {enabled: true}}}}`))
	maps := b.Objects("v1", "ConfigMap")
	b.Widgets.Create("w", `spec: {}`)
	b.Eventually("the wait to be stored", func() bool { return b.Widgets.Writes("w") > 0 && strings.Contains(b.Log.String(), "hook is busy") })
	b.Equal("calls", calls.Load(), int64(1))
	b.Advance(11 * time.Minute)
	maps.Await("a", "data.value", "v")
	maps.Delete("a")
	maps.Await("a", "data.value", "v")
	b.Calls.Are("whole answer")
	b.Equal("events", b.Events("w"), []string{})
}

func TestMetacontrollerCredentials(t *testing.T) {
	b := bed.New(t)
	hook := unstartedMetaHook(b, func(c metaCall) {
		header := c.r.Header.Get("Authorization")
		if user, password, ok := c.r.BasicAuth(); ok {
			header = user + ":" + password
		}
		if header == "Bearer old" {
			c.w.WriteHeader(http.StatusUnauthorized)
			return
		}
		c.reply(`{status: {as: %q, certificates: %d}, finalized: false}`, header, len(c.r.TLS.PeerCertificates))
	})
	hook.server.TLS = &tls.Config{ClientAuth: tls.RequestClientCert}
	hook.server.Config.ErrorLog = log.New(io.Discard, "", 0)
	hook.server.StartTLS()
	key, err := x509.MarshalPKCS8PrivateKey(hook.server.TLS.Certificates[0].PrivateKey)
	b.Must(err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: hook.server.Certificate().Raw})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
	ref := "{namespace: " + b.Namespace + ", name: access"
	hook.run(metaComposite(metaGenerated,
		`endpointConfigs: [{host: example.com, caBundle: {configMapRef: `+ref+`}}, clientTLS: {secretRef: `+ref+`}}, authorization: {secretRef: `+ref+`, key: token}}}]`,
		fmt.Sprintf(`hooks: {sync: {webhook: {url: "https://example.com/"}}, finalize: {webhook: {url: "https://example.com/", caBundle: {inline: %q}, basicAuth: {secretRef: %s}}}}}`, certPEM, ref)) +
		metaController("DecoratorController", "untrusting", `resources: [{apiVersion: example.com/v1, resource: gadgets}]`, `hooks: {sync: {webhook: {url: "https://example.com/"}}}`))

	b.Objects("example.com/v1", "Gadget").Create("g", `{}`)
	b.AwaitEvent("g", "certificate")
	b.Widgets.Create("w", `spec: {}`)
	b.AwaitEvent("w", "read caBundle.configMapRef")
	secrets := b.Objects("v1", "Secret")
	secrets.Create("access", fmt.Sprintf(`stringData: {tls.crt: %q, tls.key: %q, token: old, username: ann, password: pw}`, certPEM, keyPEM))
	b.Objects("v1", "ConfigMap").Create("access", fmt.Sprintf(`data: {ca.crt: %q}`, certPEM))
	b.AwaitEvent("w", "status 401")
	secrets.Patch("access", `stringData: {token: "new\n"}`)
	b.Widgets.Patch("w", `spec: {again: true}`)
	b.Widgets.Await("w", "status", `{"as":"Bearer new","certificates":1,"observedGeneration":2}`)
	b.Widgets.Delete("w")
	b.Widgets.Await("w", "status", `{"as":"ann:pw","certificates":0,"observedGeneration":3}`)
}

func TestMetacontrollerKeepsAURLsTokenOutOfMessages(t *testing.T) {
	b := bed.New(t)
	newMetaHook(b, func(c metaCall) { c.w.WriteHeader(http.StatusInternalServerError) }).
		run(metaComposite(metaGenerated, `hooks: {sync: {webhook: {url: "http://swordfish@example.com/sync?token=swordfish"}}}`))
	b.Widgets.Create("w", `spec: {}`)
	event := b.AwaitEvent("w", "status 500")
	b.Contains(event, "http://example.com/sync")
	b.Equal("the token shown", strings.Contains(event+b.Log.String(), "swordfish"), false)
}
