package logging

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"regexp"
	"strconv"
	"time"
)

func shorten(groups []string, attr slog.Attr) slog.Attr {
	switch {
	case len(groups) > 0:
	case attr.Key == slog.TimeKey && attr.Value.Kind() == slog.KindTime:
		attr.Value = slog.StringValue(attr.Value.Time().Format(time.TimeOnly))
	case attr.Key == slog.LevelKey:
		if level, ok := attr.Value.Any().(slog.Level); ok && level < slog.LevelInfo {
			attr.Value = slog.StringValue("DEBUG")
		}
	case attr.Key == "namespace" && attr.Value.String() == "":
		return slog.Attr{}
	}
	return attr
}

// readable drops the keys from the head of each of slog's text lines. It leaves
// slog's escaping in place, so no value can forge a line or steer the terminal.
type readable struct{ out io.Writer }

var (
	lineHead   = regexp.MustCompile(`^time=(\S+) level=(\S+) msg=(?:"((?:[^"\\]|\\.)*)"|(\S*))`)
	stackTrace = regexp.MustCompile(` stack=("goroutine (?:[^"\\]|\\[nt])*")`)
)

func (r *readable) Write(line []byte) (int, error) {
	head := lineHead.FindSubmatch(line)
	if head == nil {
		return r.out.Write(line)
	}
	rest, stack := line[len(head[0]):], ""
	if trace := stackTrace.FindSubmatch(rest); trace != nil {
		stack, _ = strconv.Unquote(string(trace[1]))
		rest = bytes.Replace(rest, trace[0], nil, 1)
	}
	_, err := fmt.Fprintf(r.out, "%s %-5s %s%s %s%s", head[1], head[2], head[3], head[4], rest, stack)
	return len(line), err
}
