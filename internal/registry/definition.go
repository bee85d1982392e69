package registry

// Definition is what the user said of one version of a kind's CRD.
type Definition struct {
	// Codec is that of the call to For that defined the version.
	Codec *Codec

	// These hold for every version, whichever one names them.
	Plural                 string
	ClusterScoped          bool
	ShortNames, Categories []string

	Storage bool
	Columns []Column
}

// Column is a column of kubectl get.
type Column struct{ Name, Path string }
