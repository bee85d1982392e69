package status

// Ledger is the field that lets a status type made for controller-gen keep the
// operator's record of its handlers' progress. Add it under this JSON name, and
// never change its value:
//
//	Gopf status.Ledger `json:"gopf,omitempty"`
//
// Without it, the record is kept in an annotation, at the cost of more writes.
type Ledger map[string]string
