package kubeproxy

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// The sandbox has no kubelet, so a plain server plays the far end of kubectl exec.
func TestUpgradesPassToAServerWithHTTP2(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n"+r.Header.Get("Authorization"))
			_ = conn.Close()
		}
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	proxy, err := Start(t.Context(), Options{Config: &rest.Config{Host: server.URL, BearerToken: "operator", TLSClientConfig: rest.TLSClientConfig{Insecure: true}}})
	must(err)
	defer proxy.Close()

	config, err := clientcmd.BuildConfigFromFlags("", proxy.Kubeconfig)
	must(err)
	client, err := rest.HTTPClientFor(config)
	must(err)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, config.Host+"/api/v1/namespaces/n/pods/p/exec", nil)
	must(err)
	request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"SPDY/3.1"}}
	reply, err := client.Do(request)
	must(err)
	defer func() { _ = reply.Body.Close() }()
	if stream, _ := io.ReadAll(reply.Body); string(stream) != "Bearer operator" {
		t.Errorf("got %s: %s", reply.Status, stream)
	}
}
