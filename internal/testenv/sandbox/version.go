package sandbox

import (
	"errors"
	"regexp"
	"strings"
)

// Version is a minor version of Kubernetes, such as "1.29". It can be a flag's value.
type Version string

// DefaultVersion is the one that is fetched unless another is asked for.
const DefaultVersion Version = "1.34"

var minorVersion = regexp.MustCompile(`^v?1\.[1-9]\d*$`)

// Set takes "1.29" or "v1.29".
func (v *Version) Set(text string) error {
	if !minorVersion.MatchString(text) {
		return errors.New("give a minor version of Kubernetes, such as " + string(DefaultVersion))
	}
	*v = Version(strings.TrimPrefix(text, "v"))
	return nil
}

func (v Version) String() string { return string(v) }

// Type is part of pflag.Value.
func (Version) Type() string { return "version" }
