package process

import (
	"bytes"
	"io"
	"strings"

	"github.com/go-logr/logr"
)

const (
	maxLine = 8 << 10 // longer lines are logged in pieces
	maxTail = 2 << 10
)

// limited passes bytes on until there is no room, and drops the rest, so that the writer never blocks.
type limited struct {
	to       io.Writer
	room     int // negative once exceeded
	exceeded func()
}

func (l *limited) Write(p []byte) (int, error) {
	if l.room < 0 {
		return len(p), nil
	}
	_, err := l.to.Write(p[:min(len(p), l.room)])
	if l.room -= len(p); l.room < 0 {
		l.exceeded()
	}
	return len(p), err
}

type capture []byte

func (c *capture) Write(p []byte) (int, error) {
	*c = append(*c, p...)
	return len(p), nil
}

// tail keeps the end of a stream.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-maxTail):]
	return len(p), nil
}

func (t *tail) String() string { return strings.TrimSpace(strings.ToValidUTF8(string(*t), "")) }

// lines logs a stream line by line.
type lines struct {
	log     logr.Logger
	stream  string
	pending []byte
}

func (l *lines) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		line, _, ended := bytes.Cut(rest[:min(len(rest), maxLine-len(l.pending))], []byte{'\n'})
		l.pending, rest = append(l.pending, line...), rest[len(line):]
		if ended {
			rest = rest[1:]
		}
		if ended || len(l.pending) == maxLine {
			l.flush()
		}
	}
	return len(p), nil
}

func (l *lines) flush() {
	if line := bytes.TrimRight(l.pending, "\r"); len(line) > 0 {
		// As a value the text is quoted, so it cannot pass for a log entry of ours.
		l.log.Info("Output", l.stream, string(line))
	}
	l.pending = l.pending[:0]
}
