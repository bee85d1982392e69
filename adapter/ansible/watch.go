package ansible

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gopf-dev/gopf/adapter/internal/sdk"
	"github.com/gopf-dev/gopf/internal/adapt"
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
	MaxRunnerArtifacts          *int       `json:"maxRunnerArtifacts"`

	options Options
	// args are Options.Args, one by one.
	args      []string
	verbosity int
	// notes name the settings that have no effect.
	notes []string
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
	w.readEnv()
	if w.MaxRunnerArtifacts != nil {
		w.notes = append(w.notes, w.Section.Place("maxRunnerArtifacts")+": maxRunnerArtifacts: no artifacts are kept")
	}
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
	err := w.locate(watchesFile, &w.content)
	switch f := w.Finalizer; {
	case f == nil:
	case f.Name == "":
		err = errors.Join(err, adapt.At(errors.New("it needs a name"), "finalizer"))
	case f.Playbook == "" && f.Role == "" && len(f.Vars) > 0:
		f.Playbook, f.Role = w.Playbook, w.Role
	default:
		err = errors.Join(err, adapt.At(w.locate(watchesFile, &f.content), "finalizer"))
	}
	return err
}

// readEnv reads the variables that the SDK has for each kind. The later of two wins.
func (w *watch) readEnv() {
	suffix := strings.ToUpper(strings.ReplaceAll("_"+w.Kind.Kind+"_"+w.Group, ".", "_"))
	read := func(name string, into *int, least, most int) {
		text := os.Getenv(name)
		if number, err := strconv.Atoi(text); err == nil && least <= number && number <= most {
			*into = number
		} else if text != "" {
			w.notes = append(w.notes, fmt.Sprintf("%s is %q: write a number from %d to %d", name, text, least, most))
		}
	}
	read("ANSIBLE_VERBOSITY", &w.verbosity, 0, maxVerbosity)
	read("ANSIBLE_VERBOSITY"+suffix, &w.verbosity, 0, maxVerbosity)
	read("WORKER"+suffix, &w.options.Concurrency, 1, math.MaxInt32)
	read("MAX_CONCURRENT_RECONCILES"+suffix, &w.options.Concurrency, 1, math.MaxInt32)
}

// locate makes the path of a playbook or role absolute.
func (w *watch) locate(watchesFile string, c *content) (err error) {
	if (c.Playbook == "") == (c.Role == "") {
		return errors.New("it needs either a playbook or a role")
	}
	if c.Playbook != "" {
		c.Playbook, err = sdk.Locate(watchesFile, c.Playbook)
		return adapt.At(err, "playbook")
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
		return adapt.At(fmt.Errorf("the role %q is not in %s: correct its name, or set ANSIBLE_ROLES_PATH", c.Role, strings.Join(w.roleDirs, ", ")), "role")
	}
	c.Role = found
	return nil
}
