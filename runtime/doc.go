// Package runtime runs an operator: it watches the kinds that have handlers, works
// out which handlers are due, calls them, and stores what came of it.
//
// A program makes an [Operator] with [New], registers handlers through package
// handler, and ends with [Operator.Main]. To embed an operator in something
// larger, use [Operator.Run] or [Operator.AddTo] instead.
package runtime
