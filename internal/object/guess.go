package object

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

// Guess says how much of a version was worked out from our own write, and has yet to
// come from the server. A write that asks for only the metadata in reply leaves a guess.
type Guess uint8

// The guesses, from the most certain.
const (
	NoGuess Guess = iota
	// GuessedBody versions have the status that the server last sent, and the generation that it did.
	GuessedBody
	// GuessedStatus versions have the status that we sent. The server may have pruned or changed it.
	GuessedStatus
)

// Confirmed returns o as a version that is no guess.
func (o *Object) Confirmed() *Object {
	if o.Guess == NoGuess {
		return o
	}
	confirmed := *o
	confirmed.Guess = NoGuess
	return &confirmed
}

// Merged is the JSON that a merge patch would leave. What the patch does not name is
// copied as text, and keys are in the order in which the server sends a custom resource.
// It reports false for a patch that is better left to the server.
func (o *Object) Merged(patch string) (string, bool) {
	text := o.JSON()
	var merged strings.Builder
	merged.Grow(len(text) + len(patch))
	ok := merge(&merged, text, patch, maxMergeDepth)
	return merged.String(), ok
}

// maxMergeDepth keeps the time linear, since each level reads all those below it.
const maxMergeDepth = 16

func merge(to *strings.Builder, text, patch string, depth int) bool {
	type part struct{ name, key, old, new string }
	var parts []part
	at := map[string]int{}
	for e := range entries(patch, span{0, int32(len(patch))}) {
		at[e.name], parts = len(parts), append(parts, part{name: e.name, key: e.key.in(patch), new: e.value.in(patch)})
	}
	for e := range entries(text, span{0, int32(len(text))}) {
		if i, patched := at[e.name]; patched {
			parts[i].old = e.value.in(text)
		} else {
			parts = append(parts, part{name: e.name, key: e.key.in(text), old: e.value.in(text)})
		}
	}
	parts = slices.DeleteFunc(parts, func(p part) bool { return p.new == "null" })
	slices.SortFunc(parts, func(a, b part) int { return strings.Compare(a.name, b.name) })
	to.WriteByte('{')
	for i, p := range parts {
		if i > 0 {
			to.WriteByte(',')
		}
		to.WriteString(p.key)
		switch to.WriteByte(':'); {
		case strings.HasPrefix(p.new, "[") && strings.Contains(p.new, "null"): // the server drops some of those
			return false
		case !strings.HasPrefix(p.new, "{"):
			to.WriteString(cmp.Or(p.new, p.old))
		case depth == 0 || !merge(to, p.old, p.new, depth-1):
			return false
		}
	}
	to.WriteByte('}')
	return true
}

// Guessed returns the version that a write has most likely left. sent is the JSON that
// it should leave, and reply has only metadata. It returns nil if that metadata shows
// that the server has stored something else.
func (p Parser) Guessed(sent string, reply *Object, guess Guess) *Object {
	o := Object{text: sent}
	o.findSections()
	for _, name := range []string{"generation", "labels", "annotations", "finalizers", "ownerReferences"} {
		if !isKept(o.find("metadata", name).in(sent), reply.find("metadata", name).in(reply.text)) {
			return nil
		}
	}
	version := o.find("metadata", "resourceVersion")
	guessed, err := p.Parse(sent[:version.start] + reply.find("metadata", "resourceVersion").in(reply.text) + sent[version.end:])
	if err != nil {
		return nil
	}
	guessed.Guess = guess
	return guessed
}

// isKept compares a part of the metadata. A reply with only that leaves out what is
// empty, and orders the keys of an owner reference in its own way.
func isKept(sent, got string) bool {
	if got == "" || sent == "" {
		return got == "" && len(sent) <= len("{}")
	}
	return got == sent || jsondoc.Equal(jsondoc.ParseValue(got), jsondoc.ParseValue(sent))
}
