// Package finalizer adds and removes one finalizer without disturbing others.
// It works with any controller-runtime client, with or without the rest of gopf.
//
// A patch replaces the list of finalizers whole, so one made from a stale copy
// drops or restores other controllers' entries. [Add] and [Remove] read the
// object afresh, send a patch that holds only for that UID and resourceVersion,
// and start over on a conflict, for up to 30 seconds. They write nothing when
// nothing would change.
//
// They need the get and patch verbs. They read the object as unstructured, which
// bypasses a manager's cache unless it was told to hold such objects.
package finalizer
