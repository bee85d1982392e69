package shard

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// Table says which replica has which shares. docs/stored-format.md describes its JSON.
type Table struct {
	// Serial rises with each change, so that no two tables are alike.
	Serial int64 `json:"serial"`
	// Members are in the order in which they joined. The first is the leader.
	Members []Member `json:"members"`
}

// Member is one replica.
type Member struct {
	// ID is new for each process, and Host is a help to whoever reads the table.
	ID   string `json:"id"`
	Host string `json:"host"`
	// Seconds is how long the others wait once it falls silent.
	Seconds int32 `json:"seconds"`
	// Leaving members take no shares, and give up those that they have.
	Leaving bool `json:"leaving,omitempty"`
	Shares  Set  `json:"shares"`
}

// Member returns a pointer into the table, or nil.
func (t Table) Member(id string) *Member {
	if at := slices.IndexFunc(t.Members, func(m Member) bool { return m.ID == id }); at >= 0 {
		return &t.Members[at]
	}
	return nil
}

// Owner returns the member that has an object, or nil.
func (t Table) Owner(uid types.UID) *Member {
	if at := slices.IndexFunc(t.Members, func(m Member) bool { return m.Shares.Has(Of(uid)) }); at >= 0 {
		return &t.Members[at]
	}
	return nil
}

// Without returns a copy that lacks some members.
func (t Table) Without(chosen func(Member) bool) Table {
	return Table{t.Serial, slices.DeleteFunc(slices.Clone(t.Members), chosen)}
}

// Quota is how many shares a member should have. The oldest get the remainder, so a
// newcomer raises no other quota and a departure lowers none: no share moves in vain.
func (t Table) Quota(id string) int {
	staying := t.Without(func(m Member) bool { return m.Leaving }).Members
	switch at := slices.IndexFunc(staying, func(m Member) bool { return m.ID == id }); {
	case at < 0:
		return 0
	case at < Count%len(staying):
		return Count/len(staying) + 1
	}
	return Count / len(staying)
}

// Free is the shares that nobody has.
func (t Table) Free() (free Set) {
	for i := range free {
		free[i] = 0xff
	}
	for _, m := range t.Members {
		free = free.Without(m.Shares)
	}
	return free
}
