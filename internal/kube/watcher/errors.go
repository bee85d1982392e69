package watcher

import (
	"errors"
	"net/url"
)

// watchError is a failure to watch, with the kind named.
type watchError struct {
	kind string
	err  error
}

func (e *watchError) Error() string { return "watch " + e.kind + ": " + e.err.Error() }
func (e *watchError) Unwrap() error { return e.err }

// sameProblem overlooks the URL and ports in network errors, which vary by attempt.
func sameProblem(a, b error) bool {
	_, firstIsNetwork := errors.AsType[*url.Error](a)
	_, secondIsNetwork := errors.AsType[*url.Error](b)
	return firstIsNetwork && secondIsNetwork || a.Error() == b.Error()
}
