package cli

import (
	"errors"
	"flag"
	"fmt"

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

// programFlag is set through its FlagSet, whose Visit then knows that it was given.
type programFlag struct {
	pflag.Value
	set  *flag.FlagSet
	name string
}

func (f programFlag) Set(value string) error { return f.set.Set(f.name, value) }
