package kubeproxy

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

func newCertificate() (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "gopf"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

func (p *Proxy) writeKubeconfig(address net.Addr, certificate tls.Certificate) error {
	const name = "operator"
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]})
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: "https://" + address.String(), CertificateAuthorityData: authority}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: p.secret}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: p.options.Namespace}},
		CurrentContext: name,
	}, p.Kubeconfig)
}

// Overrides lists prefixes of the variables that kubernetes.core and helm prefer to
// a kubeconfig. Inherited, they would lead a program past the proxy.
func Overrides() []string { return []string{"K8S_AUTH_", "HELM_KUBE"} }

// Env is the environment that sends a program to the proxy. Clients cache by
// address, which is new in each run, so kubectl's files go to Dir.
func (p *Proxy) Env() []string {
	direct := "127.0.0.1," + os.Getenv("NO_PROXY") + "," + os.Getenv("no_proxy")
	return []string{"KUBECONFIG=" + p.Kubeconfig, "KUBECACHEDIR=" + p.Dir, "NO_PROXY=" + direct, "no_proxy=" + direct}
}
