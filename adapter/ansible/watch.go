package ansible

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gopf-dev/gopf/adapter/internal/sdk"
)

// watch is one entry of the watches file.
type watch struct {
	sdk.Watch
	content
	ManageStatus                *bool      `json:"manageStatus"`
	WatchClusterScopedResources bool       `json:"watchClusterScopedResources"`
	WatchAnnotationsChanges     bool       `json:"watchAnnotationsChanges"`
	SnakeCaseParameters         *bool      `json:"snakeCaseParameters"`
	MarkUnsafe                  *bool      `json:"markUnsafe"`
	Blacklist                   []sdk.Kind `json:"blacklist"`
	Finalizer                   *finalizer `json:"finalizer"`

	options Options
	// roleDirs are where roles are sought.
	roleDirs []string
}

// content is what to run.
type content struct {
	Playbook string         `json:"playbook"`
	Role     string         `json:"role"`
	Vars     map[string]any `json:"vars"`
}

type finalizer struct {
	Name string `json:"name"`
	content
}

var (
	envReference   = regexp.MustCompile(`\$(\w+|\{\w+\})`)
	collectionRole = regexp.MustCompile(`^\w+\.\w+\.\w+$`)
)

// expandEnv fills in the variables that are set, and leaves the others as they are.
func expandEnv(text []byte) []byte {
	return envReference.ReplaceAllFunc(text, func(reference []byte) []byte {
		if value, isSet := os.LookupEnv(strings.Trim(string(reference), "${}")); isSet {
			return []byte(value)
		}
		return reference
	})
}

func (w *watch) prepare(watchesFile string) error {
	var dirs []string
	for _, dir := range filepath.SplitList(os.Getenv("ANSIBLE_ROLES_PATH")) {
		dirs = append(dirs, dir, filepath.Join(dir, "roles"))
	}
	for _, dir := range append(dirs, filepath.Join(filepath.Dir(watchesFile), "roles"), "roles") {
		absolute, err := filepath.Abs(dir)
		if err != nil {
			return err
		}
		if !slices.Contains(w.roleDirs, absolute) {
			w.roleDirs = append(w.roleDirs, absolute)
		}
	}
	if err := w.locate(watchesFile, &w.content); err != nil {
		return err
	}
	switch f := w.Finalizer; {
	case f == nil:
	case f.Name == "":
		return errors.New("finalizer: it needs a name")
	case f.Playbook == "" && f.Role == "" && len(f.Vars) > 0:
		f.Playbook, f.Role = w.Playbook, w.Role
	default:
		if err := w.locate(watchesFile, &f.content); err != nil {
			return fmt.Errorf("finalizer: %w", err)
		}
	}
	return nil
}

// locate makes the path of a playbook or role absolute.
func (w *watch) locate(watchesFile string, c *content) (err error) {
	if (c.Playbook == "") == (c.Role == "") {
		return errors.New("it needs either a playbook or a role")
	}
	if c.Playbook != "" {
		if c.Playbook, err = sdk.Locate(watchesFile, c.Playbook); err != nil {
			return fmt.Errorf("playbook: %w", err)
		}
		return nil
	}
	for _, dir := range w.roleDirs {
		if _, err := os.Stat(filepath.Join(dir, c.Role)); err == nil && !filepath.IsAbs(c.Role) {
			c.Role = filepath.Join(dir, c.Role)
			return nil
		}
	}
	if collectionRole.MatchString(c.Role) { // only Ansible knows all the places of collections
		return nil
	}
	found, err := sdk.Locate(watchesFile, c.Role)
	if err != nil {
		return fmt.Errorf("the role %q is not in %s: correct its name, or set ANSIBLE_ROLES_PATH", c.Role, strings.Join(w.roleDirs, ", "))
	}
	c.Role = found
	return nil
}
