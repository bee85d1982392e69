// Package logging makes the operator's default logger.
package logging

import (
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"golang.org/x/term"
)

// Default logs to standard error: as text on a terminal, and as JSON elsewhere.
func Default() logr.Logger {
	log, _ := New(os.Stderr, "auto", 0) // a known format
	return log
}

// New returns a logger in the format "text", "json" or "auto".
func New(out io.Writer, format string, verbosity int) (logr.Logger, error) {
	if format == "auto" {
		format = "json"
		if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
			format = "text"
		}
	}
	options := &slog.HandlerOptions{Level: slog.Level(-verbosity)}
	switch format {
	case "json":
		return logr.FromSlogHandler(slog.NewJSONHandler(out, options)), nil
	case "text":
		options.ReplaceAttr = shorten
		return logr.FromSlogHandler(slog.NewTextHandler(&readable{out: out}, options)), nil
	}
	return logr.Logger{}, fmt.Errorf("%q is not a log format: use auto, text or json", format)
}
