package dryrun

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
)

func TestEachRequestIsAReadADryRunOrRefused(t *testing.T) {
	var arrived string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch {
		case strings.HasSuffix(r.URL.Path, "/openapi/v3/apis/custom.example.com/v1"):
			_, _ = io.WriteString(w, `{"info": {"title": "Kubernetes CRD Swagger"}}`)
		case strings.Contains(r.URL.Path, "/openapi/"):
			_, _ = io.WriteString(w, `{"info": {"title": "Extension"}}`)
		default:
			arrived = strings.TrimSpace(strings.TrimPrefix(r.URL.RequestURI(), "/base") + " " + string(body))
		}
	}))
	defer server.Close()
	connection, err := Open(&rest.Config{Host: server.URL + "/base", BearerToken: "token"})
	if err != nil {
		t.Fatal(err)
	}
	const pod = "/api/v1/namespaces/n/pods/p"
	for _, tc := range []struct{ method, path, body, want string }{
		{"GET", pod + "/log", "", pod + "/log"},
		{"PATCH", pod + "?dryRun=", "{}", pod + "?dryRun=All {}"},
		{"PUT", "/api/v1/namespaces/n/finalize", "{}", "/api/v1/namespaces/n/finalize?dryRun=All {}"},
		{"DELETE", pod + "?gracePeriodSeconds=0", "", pod + "?dryRun=All&gracePeriodSeconds=0"},
		{"DELETE", pod, `{"dryRun":[],"gracePeriodSeconds":0}`, pod + `?dryRun=All {"dryRun":["All"],"gracePeriodSeconds":0}`},
		{"POST", "/apis/custom.example.com/v1/things", "{}", "/apis/custom.example.com/v1/things?dryRun=All {}"},
		{"DELETE", pod, "[", ""},
		{"POST", "/apis/extension.example.com/v1/things", "{}", ""},
		{"POST", "/api/v1/namespaces/n/serviceaccounts/s/token", "{}", ""},
		{"PUT", "/debug/flags/v", "9", ""},
		{"GET", pod + "/exec", "", ""},
		{"GET", pod + "/log/../proxy", "", ""},
		{"GET", "/api/v1/nodes/n/proxy/path", "", ""},
	} {
		var journal Journal
		config := connection.Config(&journal)
		client, err := rest.HTTPClientFor(config)
		if err != nil || config.BearerToken != "" || strings.Contains(server.URL, config.Host) {
			t.Fatalf("the config is %v: %v", config, err)
		}
		request, _ := http.NewRequestWithContext(t.Context(), tc.method, config.Host+tc.path, strings.NewReader(tc.body))
		arrived = ""
		reply, err := client.Do(request)
		if err != nil || reply.Body.Close() != nil {
			t.Fatal(err)
		}
		_, refused := journal.Contents()
		if arrived != tc.want || (len(refused) == 1 && reply.StatusCode == http.StatusForbidden) != (tc.want == "") {
			t.Errorf("%s %s arrived as %q, with %d and %q; want %q", tc.method, tc.path, arrived, reply.StatusCode, refused, tc.want)
		}
	}
}

func TestAnInformerOfSecretsIsMadeToList(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"items": [{"data": {"token": "aHVudGVyMg=="}}]}`)
	}))
	defer server.Close()
	connection, err := Open(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	for query, want := range map[string]int{"watch=true&sendInitialEvents=true": http.StatusBadRequest, "limit=500": http.StatusOK} {
		request, _ := http.NewRequestWithContext(t.Context(), "GET", "https://"+host+"/api/v1/secrets?"+query, nil)
		reply, err := transport{connection, &Journal{}}.RoundTrip(request)
		if err != nil || reply.Body.Close() != nil || reply.StatusCode != want {
			t.Errorf("%s: got %v and %v, want %d", query, reply, err, want)
		}
	}
	if got := connection.Secrets.Hide("hunter2"); got != "[redacted]" {
		t.Errorf("the listed value reads %q", got)
	}
}
