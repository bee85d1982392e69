//go:build !basic

package process

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/gopf-dev/gopf/test/internal/bed"
)

// forImages returns the shell for "gopf image". Under the race detector the image gets
// the detector too, linked statically, since to compile Kubernetes' packages a second
// time takes minutes. The detector needs cgo, which a wrapper of go turns back on.
func (s shell) forImages() shell {
	if !slices.Contains(bed.BuildFlags(), "-race") {
		return s
	}
	const wrapper = `#!/bin/sh
CGO_ENABLED=1 GOFLAGS="$GOFLAGS -race -trimpath=false '-ldflags=-s -linkmode=external -extldflags=-static'" exec "$REAL_GO" "$@"
`
	b, dir := s.bed, s.bed.T.TempDir()
	program, err := exec.LookPath("go")
	b.Must(err)
	b.Must(os.WriteFile(filepath.Join(dir, "go"), []byte(wrapper), 0o700))
	return s.with("REAL_GO="+program, "PATH="+dir+string(os.PathListSeparator)+os.Getenv("PATH"))
}
