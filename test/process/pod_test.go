//go:build !basic

package process

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/test/internal/bed"
)

// A pod is one replica of a Deployment, run from its image under bubblewrap. It has a
// network of its own, with nothing but loopback, and sockets in dir lead in and out.
type pod struct {
	bed       *bed.Bed
	dir       string
	container corev1.Container
	// command runs the image's entry point, and takes the arguments.
	command []string
}

func newPod(b *bed.Bed, d *appsv1.Deployment) *pod {
	spec := d.Spec.Template.Spec
	p := &pod{bed: b, dir: b.T.TempDir(), container: spec.Containers[0]}
	root, secrets := b.T.TempDir(), b.T.TempDir()
	image := p.unpack(root)
	uid, gid, _ := strings.Cut(image.User, ":")
	b.Equal("the user is not root, as the Pod demands", uid != "0" && *spec.SecurityContext.RunAsNonRoot, true)

	token := &authenticationv1.TokenRequest{}
	b.Must(b.Client.SubResource("token").Create(b.Ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: spec.ServiceAccountName}}, token))
	for file, text := range map[string]string{"token": token.Status.Token, "ca.crt": string(b.Sandbox.Config.CAData), "namespace": d.Namespace} {
		b.Must(os.WriteFile(filepath.Join(secrets, file), []byte(text), 0o600))
	}
	args := []string{
		"--die-with-parent", "--unshare-user", "--unshare-pid", "--as-pid-1", "--uid", uid, "--gid", gid, "--cap-drop", "ALL", "--clearenv",
		"--bind", root, "/", "--chdir", cmp.Or(image.WorkingDir, "/"), "--proc", "/proc", "--dev", "/dev",
		"--ro-bind", secrets, "/var/run/secrets/kubernetes.io/serviceaccount",
	}
	for _, mount := range p.container.VolumeMounts {
		volume := spec.Volumes[slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		b.Equal(volume.Name+" is an empty directory", volume.EmptyDir != nil, true)
		args = append(args, "--tmpfs", mount.MountPath)
	}
	if *p.container.SecurityContext.ReadOnlyRootFilesystem {
		args = append(args, "--remount-ro", "/")
	}
	env := append(image.Env, "KUBERNETES_SERVICE_HOST="+podAPIHost, "KUBERNETES_SERVICE_PORT="+podAPIPort)
	for _, variable := range p.container.Env {
		env = append(env, variable.Name+"="+variable.Value)
	}
	for _, variable := range env {
		key, value, _ := strings.Cut(variable, "=")
		args = append(args, "--setenv", key, value)
	}
	p.command = slices.Concat([]string{b.Installed("bwrap")}, args, image.Entrypoint)
	return p
}

func (p *pod) unpack(root string) v1.Config {
	b := p.bed
	ref, err := name.ParseReference(p.container.Image)
	b.Must(err)
	image, err := remote.Image(ref, remote.WithContext(b.Ctx))
	b.Must(err)
	config, err := image.ConfigFile()
	b.Must(err)
	for files := tar.NewReader(mutate.Extract(image)); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return config.Config
		}
		b.Must(err)
		path := filepath.Join(root, header.Name)
		if header.Typeflag == tar.TypeDir {
			b.Must(os.MkdirAll(path, 0o700))
			continue
		}
		content, err := io.ReadAll(files)
		b.Must(errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700)))
		// The user owns the files here, and must get only what the image gives to others.
		b.Must(os.WriteFile(path, content, os.FileMode(header.Mode&0o7)<<6))
	}
}

// start runs the container with its own arguments. stop ends it as a kubelet would.
func (p *pod) start() (stop func()) {
	b := p.bed
	server, err := url.Parse(b.Sandbox.Config.Host)
	b.Must(err)
	api, err := net.Listen("unix", filepath.Join(p.dir, apiSocket))
	b.Must(err)
	b.T.Cleanup(func() { b.Must(api.Close()) })
	go forward(api, "tcp", server.Host)

	self, err := os.Executable()
	b.Must(err)
	probed := p.container.Ports[slices.IndexFunc(p.container.Ports, func(port corev1.ContainerPort) bool {
		return port.Name == p.container.ReadinessProbe.HTTPGet.Port.StrVal
	})]
	cmd := exec.CommandContext(b.Ctx, p.command[0], slices.Concat(
		[]string{"--die-with-parent", "--unshare-net", "--dev-bind", "/", "/", "--chdir", p.dir, self}, p.command, p.container.Args)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), fmt.Sprint(programVariable, "=pod ", probed.ContainerPort)), b.Log, b.Log
	lifeline, err := cmd.StdinPipe()
	b.Must(err)
	b.Must(cmd.Start())
	b.T.Cleanup(func() { _ = cmd.Wait() }) // it was killed, or stop has waited for it
	return func() { b.Must(errors.Join(lifeline.Close(), cmd.Wait())) }
}

func (p *pod) passes(probe *corev1.Probe) bool {
	prober := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", filepath.Join(p.dir, probeSocket))
	}}}
	response, err := prober.Get("http://localhost" + probe.HTTPGet.Path)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}
