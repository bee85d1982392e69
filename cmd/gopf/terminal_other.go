//go:build !unix

package main

// inForeground is true because a console sends its Ctrl-C to all its processes.
func inForeground() bool { return true }
