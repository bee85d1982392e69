// Package plan makes every decision about an object. It does no I/O, reads no clock
// and takes no lock.
//
// It has two levels. [Make] compares each handler with its record in the ledger, and
// says what is due. Watch events could not, since they are lost while the operator is
// down and merged on a relist. [Life.Step] takes news of an object, and returns what to
// do about it: which call to start or cancel, what to write, and when to come back.
package plan
