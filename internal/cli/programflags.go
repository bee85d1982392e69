package cli

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// programFlags adds the program's own flags to those of the command.
func (in *invocation) programFlags() (err error) {
	own := in.operator.Flags
	own.VisitAll(func(f *flag.Flag) {
		added := pflag.PFlagFromGoFlag(f)
		if f.Name == "help" || f.Name == "h" || in.flags.Lookup(added.Name) != nil || in.flags.ShorthandLookup(added.Shorthand) != nil {
			err = errors.Join(err, fmt.Errorf("the program defines the flag %q, which is one of gopf's: give it another name", f.Name))
			return
		}
		added.Value = programFlag{added.Value, own, f.Name}
		in.flags.AddFlag(added)
	})
	return err
}

// withTwoDashes respells the program's flags that have one dash, as Go's flag package
// allows. pflag would read -notify as the namespace "otify".
func (in *invocation) withTwoDashes(args []string) []string {
	args = slices.Clone(args)
	for i := 0; i < len(args); i++ {
		name, _, hasValue := strings.Cut(args[i], "=")
		if name, hasDash := strings.CutPrefix(name, "-"); hasDash && in.operator.Flags.Lookup(name) != nil {
			args[i] = "-" + args[i]
		}
		if long, isLong := strings.CutPrefix(args[i], "--"); isLong && !hasValue {
			if f := in.flags.Lookup(long); f != nil && f.NoOptDefVal == "" {
				i++ // its value
			}
		}
	}
	return args
}

// programFlag is set through its FlagSet, whose Visit then knows that it was given.
type programFlag struct {
	pflag.Value
	set  *flag.FlagSet
	name string
}

func (f programFlag) Set(value string) error { return f.set.Set(f.name, value) }
