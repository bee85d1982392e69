package shell

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/gopf-dev/gopf/adapter/internal/process"
)

// maxFile bounds each file that a hook writes for us.
const maxFile = 16 << 20

// runFile is a file of one run, known by the variable that holds its path.
type runFile string

const (
	contextFile    runFile = "BINDING_CONTEXT_PATH"
	patchFile      runFile = "KUBERNETES_PATCH_PATH"
	metricsFile    runFile = "METRICS_PATH"
	admissionFile  runFile = "ADMISSION_RESPONSE_PATH"
	conversionFile runFile = "CONVERSION_RESPONSE_PATH"
)

// runFiles is the private directory of one run.
type runFiles struct {
	dir string
	// clusterEnv leads a hook's kubectl to the operator's cluster.
	clusterEnv []string
}

func newRunFiles(cluster *rest.Config) (f runFiles, err error) {
	if f.dir, err = os.MkdirTemp("", "gopf-hook-"); err != nil {
		return f, fmt.Errorf("hooks need a writable temporary directory: mount one at /tmp, or set TMPDIR: %w", err)
	}
	// In a Pod, kubectl finds the cluster and the Pod's namespace by itself.
	if cluster == nil || strings.HasPrefix(cluster.BearerTokenFile, "/var/run/secrets/kubernetes.io/") {
		return f, nil
	}
	path := f.path("kubeconfig")
	if err := clientcmd.WriteToFile(kubeconfig(cluster), path); err != nil {
		f.remove()
		return f, err
	}
	f.clusterEnv = []string{"KUBECONFIG=" + path}
	return f, nil
}

func kubeconfig(c *rest.Config) clientcmdapi.Config {
	const name = "operator"
	return clientcmdapi.Config{
		CurrentContext: name,
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		Clusters: map[string]*clientcmdapi.Cluster{name: {
			Server: c.Host, TLSServerName: c.ServerName, InsecureSkipTLSVerify: c.Insecure,
			CertificateAuthority: c.CAFile, CertificateAuthorityData: c.CAData,
		}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {
			ClientCertificate: c.CertFile, ClientCertificateData: c.CertData, ClientKey: c.KeyFile, ClientKeyData: c.KeyData,
			Token: c.BearerToken, TokenFile: c.BearerTokenFile, Username: c.Username, Password: c.Password,
			Impersonate: c.Impersonate.UserName, ImpersonateUID: c.Impersonate.UID, ImpersonateGroups: c.Impersonate.Groups,
			ImpersonateUserExtra: c.Impersonate.Extra, AuthProvider: c.AuthProvider, Exec: c.ExecProvider,
		}},
	}
}

func (f runFiles) path(file runFile) string { return filepath.Join(f.dir, string(file)) }

// prepare writes the binding contexts, creates the other files, and returns the variables.
func (f runFiles) prepare(contexts []bindingContext) (env []string, err error) {
	env = append(env, "VALIDATING_RESPONSE_PATH="+f.path(admissionFile), string(contextFile)+"="+f.path(contextFile))
	for _, file := range []runFile{patchFile, metricsFile, admissionFile, conversionFile} {
		if err := os.WriteFile(f.path(file), nil, 0o600); err != nil {
			return nil, err
		}
		env = append(env, string(file)+"="+f.path(file))
	}
	return append(env, f.clusterEnv...), f.writeContexts(contexts)
}

// writeContexts encodes one context at a time, as each may repeat large snapshots.
func (f runFiles) writeContexts(contexts []bindingContext) error {
	file, err := os.Create(f.path(contextFile))
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file) // it keeps its first error for Flush
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	separator := byte('[')
	for _, c := range contexts {
		err = errors.Join(err, out.WriteByte(separator), encoder.Encode(c))
		separator = ','
	}
	return errors.Join(err, out.WriteByte(']'), out.Flush(), file.Close())
}

func (f runFiles) read(file runFile) ([]byte, error) { return process.ReadFile(f.path(file), maxFile) }

func (f runFiles) remove() {
	_ = os.RemoveAll(f.dir) // what a hook has made unremovable is not the run's failure
}
