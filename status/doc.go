// Package status changes an object's status by the smallest patch that does it.
// It works with any controller-runtime client, with or without the rest of gopf.
//
// [Fields] is a status in unstructured form, so fields that a Go type does not
// know are kept. Its methods set results and conditions in memory, [Diff] turns
// the change into a merge patch, and [Update] does the whole round trip.
package status
