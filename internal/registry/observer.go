package registry

// Observer is told of every version of every object of a kind. Unlike an Indexer,
// it holds no handler back while the kind is not listed.
type Observer interface {
	// See takes an object's newest state, which is its last if it is gone.
	See(subject Subject, gone bool) error
	// Listed follows each complete listing.
	Listed() error
}
