package shell

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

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
type runFiles struct{ dir string }

func newRunFiles() (f runFiles, err error) {
	if f.dir, err = os.MkdirTemp("", "gopf-hook-"); err != nil {
		return f, fmt.Errorf("hooks need a writable temporary directory: mount one at /tmp, or set TMPDIR: %w", err)
	}
	return f, nil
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
	return env, f.writeContexts(contexts)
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
