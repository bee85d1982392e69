package shell

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gopf-dev/gopf/adapter/internal/config"
	"github.com/gopf-dev/gopf/adapter/internal/process"
)

const configTimeout = time.Minute

// load finds the hooks and reads their configuration.
func (a *adapter) load(ctx context.Context, dir string) (root string, err error) {
	if root, err = filepath.Abs(dir); err == nil {
		root, err = filepath.EvalSymlinks(root)
	}
	var names []string
	if err == nil {
		names, err = findHooks(root)
	}
	if err != nil {
		return "", fmt.Errorf("read the hooks directory: %w", err)
	}
	if len(names) == 0 {
		return "", fmt.Errorf("there are no hooks in %s: name a directory with executable files (chmod +x)", dir)
	}
	kinds, err := newResolver(a.Cluster)
	if err != nil {
		return "", err
	}
	var problems []error
	for _, name := range names {
		h := &hook{name: name, path: filepath.Join(root, name)}
		declared, err := a.askConfig(ctx, root, h)
		if err == nil {
			err = h.configure(declared, kinds)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("hook %s: %w", name, err))
		}
		a.hooks = append(a.hooks, h)
	}
	return root, errors.Join(problems...)
}

// findHooks returns the sorted paths of the hooks, relative to root.
func findHooks(root string) (names []string, err error) {
	files := os.DirFS(root)
	err = fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		hidden := strings.HasPrefix(entry.Name(), ".")
		switch {
		case entry.IsDir() && (hidden || entry.Name() == "lib"):
			return fs.SkipDir
		case entry.IsDir(), hidden, slices.Contains([]string{".yaml", ".json", ".md", ".txt"}, filepath.Ext(path)):
			return nil
		}
		// It follows links, which is how a mounted ConfigMap holds its files.
		info, err := fs.Stat(files, path)
		if err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			names = append(names, path)
		}
		return err
	})
	slices.Sort(names)
	return names, err
}

func (a *adapter) askConfig(ctx context.Context, root string, h *hook) (declared hookConfig, err error) {
	files, err := newRunFiles(a.Cluster)
	if err != nil {
		return declared, err
	}
	defer files.remove()
	output, err := process.Command{
		Program: h.path, Args: []string{"--config"}, Dir: root, Env: slices.Concat(files.clusterEnv, a.Env),
		Timeout: configTimeout, MaxOutput: maxFile,
	}.Output(ctx)
	if err != nil {
		return declared, fmt.Errorf("--config: %w", err)
	}
	documents, err := config.Decode[hookConfig](output)
	if err != nil {
		return declared, fmt.Errorf("the output of --config: %w", err)
	}
	if len(documents) != 1 {
		return declared, fmt.Errorf("--config printed %d documents: print one, as YAML or JSON", len(documents))
	}
	return documents[0], nil
}
