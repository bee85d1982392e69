// Package redact keeps an object's secret values out of messages.
package redact

import (
	"cmp"
	"encoding/base64"
	"index/suffixarray"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

const (
	// MaxMessage is the most bytes of a message that are stored or posted.
	MaxMessage = 1000
	// Shorter values turn up in any text by chance, and hiding them would give them away.
	minSecret = 4
	// Mask stands in for a secret.
	Mask = "[redacted]"
)

// Paths returns the paths of a kind whose values are secret, given those that the user named.
func Paths(kind schema.GroupVersionKind, named []fieldpath.Path) []fieldpath.Path {
	if kind.Group == "" && kind.Kind == "Secret" {
		return append(slices.Clone(named), fieldpath.Path{"data"}, fieldpath.Path{"stringData"})
	}
	return named
}

// Secrets are the spellings of some secret values, longest first.
type Secrets []string

// Collect finds the values at and below paths, in each of the documents.
func Collect(paths []fieldpath.Path, docs ...jsondoc.Doc) Secrets {
	var secrets Secrets
	for _, doc := range docs {
		for _, path := range paths {
			value, _ := path.Get(doc)
			secrets = secrets.with(value)
		}
	}
	return secrets.Plus(nil)
}

// Of gives the spellings of some values.
func Of(values ...string) (secrets Secrets) {
	for _, value := range values {
		secrets = secrets.with(value)
	}
	return secrets.Plus(nil)
}

// Plus returns the secrets of both. It changes neither.
func (s Secrets) Plus(more Secrets) Secrets {
	all := slices.DeleteFunc(slices.Concat(s, more), func(secret string) bool { return len(secret) < minSecret })
	slices.SortFunc(all, longestFirst)
	return slices.Compact(all)
}

func longestFirst(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) }

func (s Secrets) with(value any) Secrets {
	switch value := value.(type) {
	case jsondoc.Doc:
		for _, field := range value {
			s = s.with(field)
		}
	case []any:
		for _, item := range value {
			s = s.with(item)
		}
	case string:
		forms := []string{value}
		if len(value) >= minSecret {
			forms = append(forms, base64.StdEncoding.EncodeToString([]byte(value)))
		}
		if decoded, err := base64.StdEncoding.DecodeString(value); err == nil {
			forms = append(forms, string(decoded), strings.TrimSpace(string(decoded)))
		}
		for _, form := range forms {
			quoted, asJSON := strconv.Quote(form), jsondoc.Text(form)
			s = append(s, form, quoted[1:len(quoted)-1], asJSON[1:len(asJSON)-1])
		}
	case int64, float64:
		s = append(s, jsondoc.Text(value))
	}
	return s
}

// Hide masks every secret in text. Secrets that overlap there share one mask.
func (s Secrets) Hide(text string) string {
	if len(s) == 0 {
		return text
	}
	// With an index, the text is not read again for each secret.
	index, ends := suffixarray.New([]byte(text)), make([]int, len(text))
	for _, secret := range s {
		if len(secret) > len(text) {
			continue
		}
		for _, start := range index.Lookup([]byte(secret), -1) {
			ends[start] = max(ends[start], start+len(secret))
		}
	}
	var hidden strings.Builder
	maskedTo := 0
	for at, end := range ends {
		switch {
		case at < maskedTo:
		case end > 0:
			hidden.WriteString(Mask)
		default:
			hidden.WriteByte(text[at])
		}
		maskedTo = max(maskedTo, end)
	}
	return hidden.String()
}

// Within reports whether a secret is in any string of a decoded value, or is a key or number of it.
func (s Secrets) Within(value any) bool {
	var texts []string
	isSecret := func(word string) bool {
		_, found := slices.BinarySearchFunc(s, word, longestFirst)
		return found
	}
	var walk func(any) bool
	walk = func(value any) bool {
		switch value := value.(type) {
		case jsondoc.Doc:
			for key, field := range value {
				if isSecret(key) || walk(field) {
					return true
				}
			}
		case []any:
			return slices.ContainsFunc(value, walk)
		case string:
			texts = append(texts, value)
		case int64, float64:
			return isSecret(jsondoc.Text(value))
		}
		return false
	}
	if walk(value) {
		return true
	}
	joined := strings.Join(texts, "\xff") // which no JSON string has
	return s.Hide(joined) != joined
}

// Cut makes text valid UTF-8 of at most MaxMessage bytes.
func Cut(text string) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	if len(text) <= MaxMessage {
		return text
	}
	end := MaxMessage - len("...")
	for !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + "..."
}

// Printable makes text that others wrote fit for one line of a terminal.
func Printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
