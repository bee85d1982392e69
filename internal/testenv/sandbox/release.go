package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// addReleased completes a download of envtest's with a program from Kubernetes' own release.
func addReleased(ctx context.Context, bin, name string) error {
	version := strings.TrimSuffix(filepath.Base(bin), "-"+runtime.GOOS+"-"+runtime.GOARCH) // envtest's name for the directory
	url := fmt.Sprintf("%s/v%s/bin/%s/%s/%s",
		cmp.Or(os.Getenv("GOPF_KUBERNETES_RELEASES"), "https://dl.k8s.io/release"), version, runtime.GOOS, runtime.GOARCH, name)
	hash, err := download(ctx, url+".sha256")
	if err != nil {
		return err
	}
	program, err := download(ctx, url)
	if err != nil {
		return err
	}
	if !bytes.HasPrefix(hash, fmt.Appendf(nil, "%x", sha256.Sum256(program))) {
		return fmt.Errorf("%s does not match its checksum", url)
	}
	path := filepath.Join(bin, name)
	if err := writeExecutable(path, program); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

func download(ctx context.Context, url string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, resp.Status)
	}
	return io.ReadAll(resp.Body)
}
