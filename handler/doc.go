// Package handler is what an operator is written against: [For] opens a kind, its
// methods register plain functions, and each call gets a [Request].
//
// An object's handlers run one at a time, in the order of their registration. A
// handler is called at least once for each piece of work, and never again once its
// success is stored on the object. A crash can fall between the two, so whatever
// a handler does must be safe to repeat: use [Request.Apply] for children, and
// [Request.IdempotencyKey] with outside APIs.
package handler
