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

	"github.com/gopf-dev/gopf/adapter/internal/process"
	"github.com/gopf-dev/gopf/internal/adapt"
)

const configTimeout = time.Minute

// load finds the hooks and reads their configuration.
func (a *adapter) load(ctx context.Context, dir string) (root string, err error) {
	if root, err = filepath.Abs(dir); err == nil {
		root, err = filepath.EvalSymlinks(root)
	}
	var names []string
	if err == nil {
		names, err = findHooks(root, ".", nil)
		slices.Sort(names)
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
		if h.config, err = a.askConfig(ctx, root, h); err == nil {
			err = h.configure(kinds)
		}
		problems = append(problems, err)
		a.hooks = append(a.hooks, h)
	}
	return root, errors.Join(problems...)
}

// findHooks returns the hooks under dir. All paths are relative to root. It follows
// links, which is how a mounted ConfigMap holds its files and directories.
func findHooks(root, dir string, above []fs.FileInfo) (names []string, err error) {
	self, err := os.Stat(filepath.Join(root, dir))
	if err != nil || slices.ContainsFunc(above, func(other fs.FileInfo) bool { return os.SameFile(self, other) }) {
		return nil, err
	}
	entries, err := os.ReadDir(filepath.Join(root, dir))
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		name := filepath.Join(dir, entry.Name())
		switch info, err := os.Stat(filepath.Join(root, name)); {
		case err == nil && info.IsDir() && entry.Name() != "lib":
			below, err := findHooks(root, name, append(above, self))
			if err != nil {
				return nil, err
			}
			names = append(names, below...)
		case slices.Contains([]string{".yaml", ".json", ".md", ".txt"}, filepath.Ext(name)):
		case err != nil:
			return nil, err
		case info.Mode().IsRegular() && info.Mode()&0o111 != 0:
			names = append(names, name)
		}
	}
	return names, nil
}

func (a *adapter) askConfig(ctx context.Context, root string, h *hook) (declared adapt.Section, err error) {
	command := process.Command{Program: h.path, Args: []string{"--config"}, Dir: root, Env: a.Env, Timeout: configTimeout, MaxOutput: maxFile}
	disconnect, err := connect(ctx, &command, a.Cluster)
	if err != nil {
		return declared, err
	}
	defer disconnect()
	output, err := command.Output(ctx)
	if err != nil {
		return declared, fmt.Errorf("hook %s: --config: %w", h.name, err)
	}
	documents, err := adapt.Documents("hook "+h.name+", in the output of --config", output)
	if err != nil {
		return declared, err
	}
	if len(documents) != 1 {
		return declared, fmt.Errorf("hook %s: --config printed %d documents: print one, as YAML or JSON", h.name, len(documents))
	}
	return documents[0], nil
}
