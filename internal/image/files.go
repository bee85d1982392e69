package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/pem"
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// A file belongs to root and has no time. It is a directory if its path ends in a slash.
type file struct {
	path    string
	mode    int64
	content []byte
}

func (f file) addTo(archive *tar.Writer) error {
	if err := archive.WriteHeader(&tar.Header{Name: f.path, Mode: f.mode, Size: int64(len(f.content))}); err != nil {
		return err
	}
	_, err := archive.Write(f.content)
	return err
}

func newLayer(files []file) (v1.Layer, error) {
	var compressed bytes.Buffer
	zipper := gzip.NewWriter(&compressed)
	archive := tar.NewWriter(zipper)
	for _, f := range files {
		if err := f.addTo(archive); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(archive.Close(), zipper.Close()); err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(compressed.Bytes())), nil })
}

// rootPaths are where Linux distributions keep their CA roots. Go looks in the first one first.
var rootPaths = []string{
	"etc/ssl/certs/ca-certificates.crt", "etc/pki/tls/certs/ca-bundle.crt", "etc/ssl/ca-bundle.pem",
	"etc/pki/tls/cacert.pem", "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "etc/ssl/cert.pem",
}

// systemFiles are what a program needs beside itself. A base keeps its own users, and any roots that it has.
func systemFiles(base v1.Image, hasBase bool) ([]file, error) {
	roots := file{path: rootPaths[0], mode: 0o644}
	for root := range bundle.Roots() {
		if root.Constraint == nil { // PEM could not say how far it is trusted
			roots.content = append(roots.content, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	if hasBase {
		if found, err := hasRoots(base); found || err != nil {
			return nil, err
		}
		return []file{roots}, nil
	}
	return []file{
		{path: "etc/", mode: 0o755},
		{path: "etc/group", mode: 0o644, content: []byte("root:x:0:\nnonroot:x:" + user + ":\n")},
		{path: "etc/passwd", mode: 0o644, content: []byte("root:x:0:0::/:/sbin/nologin\nnonroot:x:" + user + ":" + user + "::/tmp:/sbin/nologin\n")},
		{path: "etc/ssl/", mode: 0o755},
		{path: "etc/ssl/certs/", mode: 0o755},
		roots,
		{path: "tmp/", mode: 0o1777},
	}, nil
}

func hasRoots(base v1.Image) (bool, error) {
	flattened := mutate.Extract(base)
	defer func() { _ = flattened.Close() }()
	for archive := tar.NewReader(flattened); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, flattened) // a failed download is reported after the archive's end
			return false, err
		}
		if err != nil {
			return false, err
		}
		if slices.Contains(rootPaths, strings.TrimPrefix(path.Clean(header.Name), "/")) {
			return true, nil
		}
	}
}
