package ansible

import "testing"

func TestSnakeCaseGivesTheNamesThatRolesExpect(t *testing.T) {
	for key, want := range map[string]string{
		"podIPs": "pod_ips", "URLPath": "url_path", "myDBName": "my_db_name", "enableTLS": "enable_tls",
		"TLSCert": "_tls_cert", "Size": "_size", "MY_ENV": "_my_env", "my-key": "my_key", "s3Bucket": "s3_bucket",
		"k8sName": "k8s_name", "x509v3": "x_509_v3", "useHTTPS": "use_http_s", "": "", "größeMax": "größe_max",
	} {
		if got := snakeCase(key); got != want {
			t.Errorf("snakeCase(%q) = %q, want %q", key, got, want)
		}
	}
}
