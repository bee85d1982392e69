//go:build !basic

package main

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

// That an operator runs from its image is checked in test/process.

var loggedIn = remote.WithAuth(&authn.Basic{Username: "user", Password: "secret"})

// imageBench is a small program, and a registry on loopback that asks for a password.
type imageBench struct {
	t                    *testing.T
	host, source, docker string
}

func newImageBench(t *testing.T) imageBench {
	t.Parallel()
	open := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user+":"+password == "user:secret" {
			open.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	t.Cleanup(server.Close)
	b := imageBench{t, server.Listener.Addr().String(), filepath.Join(t.TempDir(), "My Operator"), t.TempDir()}
	b.write(b.source, "go.mod", "module example.com/hello\n\ngo 1.26\n")
	b.write(b.source, "main.go", "package main\n\nfunc main() { println(1) }\n")
	b.write(b.docker, "config.json", fmt.Sprintf(`{"auths": {%q: {"username": "user", "password": "secret"}}}`, b.host))
	return b
}

func (b imageBench) write(dir, file, text string) {
	must(b.t, os.MkdirAll(dir, 0o700))
	must(b.t, os.WriteFile(filepath.Join(dir, file), []byte(text), 0o600))
}

func (b imageBench) try(args ...string) (stdout, stderr string, err error) {
	var progress strings.Builder
	cmd := gopf(b.t, append([]string{"image", b.source}, args...)...)
	// These flags only save time.
	cmd.Env, cmd.Stderr = append(cmd.Env, "GOWORK=off", "GOFLAGS='-gcflags=all=-dwarf=false -N -l'", "DOCKER_CONFIG="+b.docker), &progress
	out, err := cmd.Output()
	return strings.TrimSpace(string(out)), progress.String(), err
}

func (b imageBench) build(args ...string) name.Digest {
	b.t.Helper()
	printed, progress, err := b.try(args...)
	if err != nil || !strings.Contains(progress, "Compiling") {
		b.t.Fatalf("%v\n%s", err, progress)
	}
	ref, err := name.NewDigest(printed)
	must(b.t, err)
	return ref
}

func (b imageBench) refuses(want string, args ...string) {
	b.t.Helper()
	if printed, message, err := b.try(args...); err == nil || printed != "" || !strings.Contains(message, want) {
		b.t.Errorf("%q gave %v, %q and %q; want a failure with %q", args, err, printed, message, want)
	}
}

func (b imageBench) pull(ref name.Reference, architecture string) (v1.Config, map[string][]byte) {
	b.t.Helper()
	image, err := remote.Image(ref, loggedIn, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: architecture}))
	must(b.t, err)
	must(b.t, validate.Image(image))
	config, err := image.ConfigFile()
	must(b.t, err)
	manifest, err := image.Manifest()
	must(b.t, err)
	b.equal("format", []any{config.Architecture, manifest.MediaType, manifest.Config.MediaType, manifest.Layers[0].MediaType},
		[]any{architecture, types.OCIManifestSchema1, types.OCIConfigJSON, types.OCILayer})
	return config.Config, b.untar(mutate.Extract(image))
}

func (b imageBench) untar(from io.ReadCloser) map[string][]byte {
	files := map[string][]byte{}
	for archive := tar.NewReader(from); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			must(b.t, from.Close())
			return files
		}
		must(b.t, err)
		files[header.Name], err = io.ReadAll(archive)
		must(b.t, err)
	}
}

func (b imageBench) equal(what string, got, want any) {
	b.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		b.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

const rootsPath = "etc/ssl/certs/ca-certificates.crt"

func TestImageIsPushedForEachPlatform(t *testing.T) {
	b := newImageBench(t)
	archive := filepath.Join(t.TempDir(), "image.tar")
	ref := b.build("--push", b.host+"/hello:v1", "--platform", "linux/arm64,linux/amd64", "--tar", archive)
	b.equal("the reference", ref.String(), b.host+"/hello:v1@"+ref.DigestStr())
	for architecture, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		config, files := b.pull(ref, architecture)
		b.equal("how it runs", config, v1.Config{Entrypoint: []string{"/operator"}, User: "65532:65532", Env: []string{"HOME=/tmp"}})
		program, err := elf.NewFile(bytes.NewReader(files["operator"]))
		must(t, err)
		b.equal("a static program", []any{program.Machine, program.Section(".interp") == nil}, []any{machine, true})
		b.equal("it has CA roots", x509.NewCertPool().AppendCertsFromPEM(files[rootsPath]), true)
	}
	file, err := os.Open(archive)
	must(t, err)
	b.equal("the archive has the index", bytes.Contains(b.untar(file)["index.json"], []byte(ref.DigestStr())), true)

	b.write(b.docker, "config.json", "{}")
	b.write(b.source, "main.go", "package main\n\nfunc main() { mistake }\n")
	b.refuses("docker login "+b.host, "--push", b.host+"/hello:v2")
}

func TestImageIsReproducible(t *testing.T) {
	b := newImageBench(t)
	archives := []string{filepath.Join(t.TempDir(), "a.tar"), filepath.Join(t.TempDir(), "b.tar")}
	first := b.build("--tar", archives[0])
	b.equal("the reference", first.String(), "my-operator:latest@"+first.DigestStr())
	moved := filepath.Join(t.TempDir(), "My Operator")
	must(t, os.CopyFS(moved, os.DirFS(b.source)))
	b.source = moved
	b.equal("from a copy", b.build("--tar", archives[1]).String(), first.String())
	b.write(b.source, "main.go", "package main\n\nfunc main() { println(2) }\n")
	b.equal("an edit changes it", b.build("--push", b.host+"/hello").DigestStr() != first.DigestStr(), true)
	b.write(b.source, "main.go", "package main\n\nfunc main() { mistake }\n")
	b.refuses("undefined: mistake", "--tar", archives[1])

	texts := make([][]byte, 2)
	for i, path := range archives {
		var err error
		texts[i], err = os.ReadFile(path)
		must(t, err)
	}
	b.equal("the archives are equal", bytes.Equal(texts[0], texts[1]), true)
	forDocker, err := tarball.ImageFromPath(archives[0], nil)
	must(t, err)
	must(t, validate.Image(forDocker))
	left, err := os.ReadDir(b.source)
	must(t, err)
	b.equal("files in the source", len(left), 2)
}

func TestImageOnABase(t *testing.T) {
	b := newImageBench(t)
	own := &fstest.MapFile{Data: []byte("own")}
	publish := func(tag, architecture, user string, files fstest.MapFS) string {
		var content bytes.Buffer
		archive := tar.NewWriter(&content)
		must(t, archive.AddFS(files))
		must(t, archive.Close())
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content.Bytes())), nil })
		must(t, err)
		base, err := mutate.AppendLayers(empty.Image, layer)
		must(t, err)
		config, err := base.ConfigFile()
		must(t, err)
		config.OS, config.Architecture = "linux", architecture
		config.Config = v1.Config{User: user, Env: []string{"HOME=/opt"}, WorkingDir: "/opt", Cmd: []string{"sh"}}
		base, err = mutate.ConfigFile(base, config)
		must(t, err)
		ref, err := name.NewTag(b.host + "/base:" + tag)
		must(t, err)
		must(t, remote.Write(ref, base, loggedIn))
		return ref.String()
	}
	config, files := b.pull(b.build("--push", b.host+"/hello", "--base", publish("own", "amd64", "1001", fstest.MapFS{"helm": own, rootsPath: own})), "amd64")
	b.equal("how it runs", config, v1.Config{Entrypoint: []string{"/operator"}, User: "1001", Env: []string{"HOME=/opt"}, WorkingDir: "/opt"})
	b.equal("files", []any{len(files["operator"]) > 0, string(files["helm"]), string(files[rootsPath])}, []any{true, "own", "own"})

	config, files = b.pull(b.build("--push", b.host+"/hello", "--base", publish("bare", "amd64", "root", fstest.MapFS{"etc/passwd": own})), "amd64")
	b.equal("user and files", []any{config.User, string(files["etc/passwd"]), x509.NewCertPool().AppendCertsFromPEM(files[rootsPath])}, []any{"65532:65532", "own", true})

	b.refuses("is for linux/s390x, not linux/amd64", "--push", b.host+"/hello", "--base", publish("other", "s390x", "", nil))
	b.refuses("read the base", "--push", b.host+"/hello", "--base", b.host+"/absent")
}
