package ledger

import "slices"

// Resource is what an object knows of its thing outside the cluster. The zero
// Resource knows of none, and leaves no trace in the ledger.
type Resource struct {
	Stage Stage `json:"is,omitempty"`
	// ID is the thing's id, once that is known.
	ID string `json:"id,omitempty"`
	// Name is the name that it was made under, or has been given since.
	Name string `json:"name,omitempty"`
	// Assumed is set if Name is only what the spec said when the thing was found, so that ID may be an older name.
	Assumed bool `json:"assumed,omitempty"`
	// NextName is the name that an update may have moved it to, if its name is its id.
	NextName string `json:"nextName,omitempty"`
	// Began and Ended bound the last attempt to make it. Ended is 0 if that was cut short.
	Began Moment `json:"began,omitempty"`
	Ended Moment `json:"ended,omitempty"`
	// Tagged is set once it has been seen with our owner tag.
	Tagged bool `json:"tagged,omitempty"`
	// Adopting is set until the update that follows an adoption has succeeded.
	Adopting bool `json:"adopting,omitempty"`
	// Updating is set from an update until the thing is seen to have no drift.
	Updating bool `json:"updating,omitempty"`
	// Nudge is the retry annotation when the stage became Missing or Unknown.
	Nudge string `json:"nudge,omitempty"`
	// Remakes and Updates count what has been done, for idempotency keys.
	Remakes int `json:"remakes,omitempty"`
	Updates int `json:"updates,omitempty"`
}

// Claims are the ids and names that the record keeps other objects from.
func (r Resource) Claims() []string {
	texts := []string{r.ID, r.NextName}
	if r.Stage == Creating && r.Name != r.ID {
		texts = append(texts, r.Name)
	}
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" || r.Stage == Missing })
}

// Stage is how far an object has come with its thing.
type Stage string

// The stages.
const (
	// Unmade says that no build of the operator has made the thing for this object. The
	// empty Stage does not: a build without the resource may have.
	Unmade Stage = "unmade"
	// Creating says that an attempt to make it has begun, and that it has not been seen since.
	Creating Stage = "creating"
	// Owned things have been seen, and are the object's.
	Owned Stage = "owned"
	// Missing things were the object's, and have vanished.
	Missing Stage = "missing"
	// Unknown says that the thing may exist, and cannot be looked for.
	Unknown Stage = "unknown"
)

// NeedsPerson reports whether the operator has stopped, and waits to be told what to do.
func (s Stage) NeedsPerson() bool { return s == Missing || s == Unknown }
