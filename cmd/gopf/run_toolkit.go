package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/internal/operator/logging"
)

// A toolkit is the command line of another toolkit's program, which Deployments already have.
type toolkit struct {
	flags []toolkitFlag
	// respell, unless nil, rewrites the arguments that pflag would not read as that program does.
	respell func(flags *pflag.FlagSet, args []string) []string
	// health and metrics are the addresses that the program serves by default, or empty.
	health, metrics string
}

// A toolkitFlag is one of its flags.
type toolkitFlag struct {
	// name may be followed by a space and the variable that the program reads in its absence.
	name     string
	isSwitch bool
	// usage is the flag's help or, if set is nil, why it has no effect.
	usage string
	set   func(t *translation, value string) error
}

// translation is what a toolkit's flags come to.
type translation struct {
	*operator.Operator
	flags *pflag.FlagSet
	// logFormat is empty unless a flag is about the log.
	logFormat string
	verbosity int
}

func (t toolkit) define(flags *pflag.FlagSet) {
	for _, f := range t.flags {
		name, _, _ := strings.Cut(f.name, " ")
		if f.isSwitch {
			flags.Bool(name, false, f.usage)
		} else {
			flags.String(name, "", f.usage)
		}
		flags.Lookup(name).Hidden = f.set == nil
	}
}

// apply goes through the flags in their order here. The variables and default ports count
// only beside one of them: without, the command line is one that was written for gopf.
func (t toolkit) apply(flags *pflag.FlagSet, o *operator.Operator, notes io.Writer) error {
	if !slices.ContainsFunc(t.flags, func(f toolkitFlag) bool { return flags.Changed(strings.Fields(f.name)[0]) }) {
		return nil
	}
	if os.Getenv("KUBERNETES_SERVICE_HOST") != "" { // a Pod's probes and scrapers count on these
		o.HealthAddress, o.MetricsAddress = t.health, t.metrics
	}
	result := &translation{Operator: o, flags: flags}
	for _, f := range t.flags {
		name, variable, _ := strings.Cut(f.name, " ")
		given, value := "--"+name, flags.Lookup(name).Value.String()
		if !flags.Changed(name) {
			given, value = variable, os.Getenv(variable)
		}
		if value == "" {
			continue
		}
		if f.set == nil {
			_, _ = fmt.Fprintf(notes, "Note: %s has no effect: %s.\n", given, f.usage)
		} else if err := f.set(result, value); err != nil {
			return usageError{fmt.Errorf("%s %q: %w", given, value, err)}
		}
	}
	var err error
	if result.logFormat != "" {
		o.Log, err = logging.New(os.Stderr, result.logFormat, result.verbosity)
	}
	return err
}

// noEffect makes flags that take a value, and are accepted with a note.
func noEffect(why string, names ...string) (flags []toolkitFlag) {
	for _, name := range names {
		flags = append(flags, toolkitFlag{name: name, usage: why})
	}
	return flags
}

// sameAs makes a flag that stands for one of the adapter's.
func sameAs(name, own string) toolkitFlag {
	return toolkitFlag{name: name, usage: "the same as --" + own, set: func(t *translation, value string) error { return t.flags.Set(own, value) }}
}

// setting makes a flag whose value becomes one of the operator's settings.
func setting(name, usage string, field func(*translation) *string) toolkitFlag {
	return toolkitFlag{name: name, usage: usage, set: func(t *translation, value string) error {
		*field(t) = value
		return nil
	}}
}

// onSwitch makes a flag that takes no value.
func onSwitch(name, usage string, turnOn func(*translation)) toolkitFlag {
	return toolkitFlag{name: name, isSwitch: true, usage: usage, set: func(t *translation, value string) error {
		if value == "true" {
			turnOn(t)
		}
		return nil
	}}
}

func setLogLevel(t *translation, level string) error {
	number, err := strconv.Atoi(level)
	switch level = strings.ToLower(level); {
	case level == "debug" || level == "trace" || number > 0: // above 1, gopf would add its libraries' logs
		t.verbosity = 1
	case err == nil || slices.Contains([]string{"info", "warn", "error", "panic", "fatal"}, level):
		t.verbosity = 0
	default:
		return errors.New("write debug, info, error or a number")
	}
	t.logFormat = cmp.Or(t.logFormat, "auto")
	return nil
}

func setLogFormat(t *translation, format string) error {
	if t.logFormat = map[string]string{"json": "json", "text": "text", "console": "text", "color": "text"}[strings.ToLower(format)]; t.logFormat == "" {
		return errors.New("write json or text")
	}
	return nil
}

// managerFlags are those that the programs built on controller-runtime share.
var managerFlags = append(noEffect("gopf's log has one layout", "zap-stacktrace-level", "zap-time-encoding"),
	onSwitch("zap-devel", "log every call, as text", func(t *translation) { t.logFormat, t.verbosity = "text", 1 }),
	toolkitFlag{name: "zap-log-level", usage: "debug, or a number above 0, logs every call", set: setLogLevel},
	toolkitFlag{name: "zap-encoder", usage: "json or console", set: setLogFormat},
	setting("health-probe-bind-address", "the same as --health-address", func(t *translation) *string { return &t.HealthAddress }),
	setting("leader-election-namespace", "the same as --leader-elect-namespace", func(t *translation) *string { return &t.LeaseNamespace }),
)

// leaseFlag keeps the name of the toolkit's Lease, so that its last Pod and gopf's first take turns.
func leaseFlag(name string) toolkitFlag {
	return setting(name, "the name of the Lease (default: the operator's name)", func(t *translation) *string { return &t.LeaseName })
}
