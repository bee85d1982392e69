// Package snapshot captures the part of an object that handlers react to, and
// compares captures, in plain form or as salted digests.
package snapshot

import (
	"crypto/sha256"
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/status"
)

// State is an object as handlers watch it. The zero State is no state.
type State struct {
	// Essence is the essence's JSON, or its digest tree.
	Essence string
	// Extra maps each watched path outside the essence to its value or digest
	// tree, as JSON. A null value was absent; a missing path was not watched.
	Extra string
	// Sum is set only on a State of digests, and identifies the plain Essence.
	Sum string
	// Foreign marks a state taken in another version of the kind. It can be
	// compared, but not decoded.
	Foreign bool
}

// Take captures an object's essence and those watched paths that lie outside it.
func Take(o *object.Object, watched []fieldpath.Path) State {
	var extra jsondoc.Doc
	for _, path := range watched {
		if object.InEssence(path) {
			continue
		}
		if extra == nil {
			extra = jsondoc.Doc{}
		}
		var value any
		if path[0] == "status" && (len(path) == 1 || len(path) == 2 && path[1] == "conditions") {
			if fields := statusOfOthers(o); len(fields) > 0 {
				value, _ = path.Get(jsondoc.Doc{"status": fields})
			}
		} else {
			value = jsondoc.ParseValue(o.Field(path))
		}
		extra[path.String()] = value
	}
	return State{Essence: o.Essence(), Extra: extraText(extra)}
}

// statusOfOthers leaves out what operators keep beside a ledger in status. That
// changes as handlers run, so one that watched it could never rest.
func statusOfOthers(o *object.Object) jsondoc.Doc {
	fields := o.Status()
	if o.Field(fieldpath.Path{"status", names.StatusField}) == "" {
		return fields
	}
	delete(fields, "observedGeneration")
	conditions, _ := fields["conditions"].([]any)
	fields["conditions"] = slices.DeleteFunc(conditions, func(item any) bool {
		condition, _ := item.(jsondoc.Doc)
		reason, _ := condition["reason"].(string)
		message, _ := condition["message"].(string)
		return condition["type"] == names.ReadyType && names.IsSummary(reason, message)
	})
	if remaining, _ := fields["conditions"].([]any); len(remaining) == 0 {
		delete(fields, "conditions")
	}
	return fields
}

func extraText(extra jsondoc.Doc) string {
	if len(extra) == 0 {
		return ""
	}
	return jsondoc.Text(extra)
}

// IsZero reports whether s is no state.
func (s State) IsZero() bool { return s.Essence == "" }

// Digested reports whether s holds digests in place of values.
func (s State) Digested() bool { return s.Sum != "" }

// JSON rebuilds the captured part of the object around its identity, if s holds
// all of its values.
func (s State) JSON(identity jsondoc.Doc) (string, bool) {
	if s.IsZero() || s.Digested() || s.Foreign {
		return "", false
	}
	body := membersOf(s.Essence)
	doc := jsondoc.Merge(jsondoc.Doc{"metadata": jsondoc.ParseValue(body["metadata"])}, identity)
	for text, value := range jsondoc.Parse(s.Extra) {
		if path, err := fieldpath.Parse(text); err == nil && value != nil {
			path.Set(doc, value)
		}
	}
	// The body is most of the object, and goes in as it is.
	members := []string{strings.TrimSuffix(jsondoc.Text(doc), "}")}
	for key, value := range body {
		if _, rebuilt := doc[key]; !rebuilt {
			members = append(members, ",", jsondoc.Text(key), ":", value)
		}
	}
	return strings.Join(append(members, "}"), ""), true
}

// Value returns what a plain State holds at a watched path, or nil.
func (s State) Value(path fieldpath.Path) any {
	if !object.InEssence(path) {
		return jsondoc.Parse(s.Extra)[path.String()]
	}
	return jsondoc.ParseValue(textAt(s.Essence, path))
}

// Edited returns s with the change from before to after laid over its essence.
func (s State) Edited(before, after State) State {
	switch {
	case before.Essence == after.Essence:
	case s.Essence == before.Essence:
		s.Essence = after.Essence
	default:
		change := status.Diff(jsondoc.Parse(before.Essence), jsondoc.Parse(after.Essence))
		s.Essence = jsondoc.Text(jsondoc.Merge(jsondoc.Parse(s.Essence), change))
	}
	return s
}

// Watching returns s with the extra paths of current. One that s did not watch
// starts from its current value, so that a new handler sees no false change.
func (s State) Watching(current State, salt Salt) State {
	if s.IsZero() || s.Extra == current.Extra {
		return s
	}
	had, extra := jsondoc.Parse(s.Extra), jsondoc.Parse(current.Extra)
	for path, value := range extra {
		if old, watched := had[path]; watched {
			extra[path] = old
		} else if s.Digested() {
			extra[path] = salt.leaf(value)
		}
	}
	if !maps.EqualFunc(had, extra, jsondoc.Equal) {
		s.Extra = extraText(extra)
	}
	return s
}

// Salt keeps digests from being compared across objects or looked up in a table.
type Salt string

// SaltOf is the Salt of one operator for one object.
func SaltOf(operator names.Operator, uid types.UID) Salt {
	return Salt(string(operator) + "/" + string(uid))
}

// Hash is a short salted digest of text.
func (salt Salt) Hash(text string) string {
	hash := sha256.New()
	hash.Write([]byte(salt))
	hash.Write([]byte{0})
	hash.Write([]byte(text))
	return base64.RawURLEncoding.EncodeToString(hash.Sum(nil)[:12])
}

// Fingerprint identifies the values of a plain State at some paths, or its whole
// essence if there are none, whatever the order of their keys.
func (salt Salt) Fingerprint(s State, paths []fieldpath.Path) string {
	if len(paths) == 0 {
		return salt.Hash(jsondoc.Text(withoutEmptyMetadata(jsondoc.Parse(s.Essence))))
	}
	values := jsondoc.Doc{}
	for _, path := range paths {
		values[path.String()] = s.Value(path)
	}
	return salt.Hash(jsondoc.Text(values))
}

// withoutEmptyMetadata undoes what Edited leaves when the last label goes.
func withoutEmptyMetadata(essence jsondoc.Doc) jsondoc.Doc {
	metadata := jsondoc.Child(essence, "metadata")
	for key := range metadata {
		if len(jsondoc.Child(metadata, key)) == 0 {
			delete(metadata, key)
		}
	}
	if len(metadata) == 0 {
		delete(essence, "metadata")
	}
	return essence
}
