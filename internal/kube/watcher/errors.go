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

// HasFailed reports whether a Watcher's problem is more than a listing that is under way.
func HasFailed(problem error) bool {
	_, failed := errors.AsType[*watchError](problem)
	return failed
}

// sameProblem overlooks the URL and ports in network errors, which vary by attempt.
func sameProblem(a, b error) bool {
	_, firstIsNetwork := errors.AsType[*url.Error](a)
	_, secondIsNetwork := errors.AsType[*url.Error](b)
	return firstIsNetwork && secondIsNetwork || a.Error() == b.Error()
}
