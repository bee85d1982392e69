package registry

// Definition is what the user said of one version of a kind's CRD.
type Definition struct {
	// Codec is that of the call to For that defined the version.
	Codec *Codec
	// Stack is that of the call to DefineCRD, which leads to the program's source.
	Stack []uintptr

	// These hold for every version, whichever one names them.
	Plural                 string
	ClusterScoped          bool
	ShortNames, Categories []string

	Storage    bool
	Columns    []Column
	Scale      *Scale
	Selectable []string
}

// Scale has the paths of the scale subresource.
type Scale struct{ Spec, Status, Selector string }

// Column is a column of kubectl get.
type Column struct{ Name, Path string }
