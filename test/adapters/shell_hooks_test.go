//go:build !basic

package adapters

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gopf-dev/gopf/adapter/shell"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// shellBed is a bed with a directory of hooks. A hook records what it appends to
// $SEEN, and finds the test's flags in $FLAGS.
type shellBed struct {
	*bed.Bed
	dir, flags string
	options    shell.Options
}

func newShellBed(t *testing.T) *shellBed {
	b := &shellBed{Bed: bed.New(t), dir: t.TempDir(), flags: t.TempDir()}
	b.options = shell.Options{
		Cluster: b.Proxy.Config(), RetryDelay: 20 * time.Millisecond,
		Env: []string{"SEEN=" + filepath.Join(b.flags, "seen"), "FLAGS=" + b.flags, "NS=" + b.Namespace},
	}
	return b
}

// shellPrelude defines see, which records a filter's output for each binding context.
const shellPrelude = `#!/bin/sh
set -eu
see() { jq -cr "def names: map(.object.metadata.name) | join(\",\"); .[] | $1" "$BINDING_CONTEXT_PATH" >>"$SEEN"; }
`

// shellSeeAll records every context in short.
const shellSeeAll = `see '[.binding, .type, .watchEvent, .object.metadata.name, .filterResult, (.objects | values | "[\(names)]")] | map(values | tostring) | join(" ")'`

func (b *shellBed) file(name, text string, mode os.FileMode) {
	path := filepath.Join(b.dir, name)
	b.Must(os.MkdirAll(filepath.Dir(path), 0o700))
	b.Must(os.WriteFile(path, []byte(text), mode))
}

func (b *shellBed) hook(name, config, body string) {
	b.file(name, shellPrelude+"if [ \"${1-}\" = --config ]; then cat <<'END'\nconfigVersion: v1\n"+config+"\nEND\nexit; fi\n"+body+"\n", 0o700)
}

func (b *shellBed) operator(opts ...runtime.Option) *runtime.Operator {
	op := runtime.New(b.Namespace+".example.com", opts...)
	b.Must(shell.Register(b.Ctx, op, b.dir, b.options))
	return op
}

func (b *shellBed) start(opts ...runtime.Option) *bed.Run { return b.Launch(b.operator(opts...)) }

func (b *shellBed) raise(flag string) { b.Must(os.WriteFile(filepath.Join(b.flags, flag), nil, 0o600)) }

func (b *shellBed) seen() []string {
	text, _ := os.ReadFile(filepath.Join(b.flags, "seen")) // absent before the first run
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

func (b *shellBed) await(line string) {
	b.T.Helper()
	defer func() {
		if b.T.Failed() {
			b.T.Logf("the hooks saw %q", b.seen())
		}
	}()
	b.Eventually("a hook to see "+line, func() bool { return slices.Contains(b.seen(), line) })
}

// saw waits for the last of the lines, and checks that they are all there is.
func (b *shellBed) saw(lines ...string) {
	b.T.Helper()
	b.await(lines[len(lines)-1])
	b.Equal("what the hooks saw", strings.Join(b.seen(), "\n"), strings.Join(lines, "\n"))
}
