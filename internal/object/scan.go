package object

import (
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// span is where a JSON value lies in an object's text. The zero span is no value.
type span struct{ start, end int32 }

func (s span) in(text string) string { return text[s.start:s.end] }

// entry is one member of a JSON object.
type entry struct {
	name  string
	key   span
	value span
}

// entries walks the JSON object at a span; anything else has none. It stands in for
// gjson's ForEach, which would unescape, and so copy, every ledger that it passes.
// The known values are passed without being read.
func entries(text string, parent span, known ...span) iter.Seq[entry] {
	return func(yield func(entry) bool) {
		text := text[:parent.end]
		at := skipSpace(text, int(parent.start))
		for separator := byte('{'); at < len(text) && text[at] == separator; separator = ',' {
			keyStart := skipSpace(text, at+1)
			if keyStart == len(text) || text[keyStart] != '"' {
				return
			}
			keyEnd := endOfString(text, keyStart)
			colon := skipSpace(text, keyEnd)
			if colon == len(text) || text[colon] != ':' {
				return
			}
			start := skipSpace(text, colon+1)
			var end int
			if i := slices.IndexFunc(known, func(s span) bool { return int(s.start) == start }); i >= 0 {
				end = int(known[i].end)
			} else {
				end = endOfValue(text, start)
			}
			if end == start || !yield(entry{unquote(text[keyStart:keyEnd]), span{int32(keyStart), int32(keyEnd)}, span{int32(start), int32(end)}}) {
				return
			}
			at = skipSpace(text, end)
		}
	}
}

// member finds a key literally.
func member(text string, parent span, name string) span {
	for e := range entries(text, parent) {
		if e.name == name {
			return e.value
		}
	}
	return span{}
}

// withComma is what to cut from text to remove the entry.
func (e entry) withComma(text string) span {
	if next := skipSpace(text, int(e.value.end)); next < len(text) && text[next] == ',' {
		return span{e.key.start, int32(next + 1)}
	}
	if separator := strings.LastIndexAny(text[:e.key.start], "{,"); text[separator] == ',' {
		return span{int32(separator), e.value.end}
	}
	return span{e.key.start, e.value.end}
}

// unquote returns the string that raw JSON holds, or "" for any other value.
func unquote(raw string) string {
	if len(raw) < 2 || raw[0] != '"' {
		return ""
	}
	if strings.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1]
	}
	return gjson.Parse(raw).Str
}

func skipSpace(text string, at int) int {
	for at < len(text) && text[at] <= ' ' {
		at++
	}
	return at
}

func endOfString(text string, start int) int {
	for at := start + 1; ; at++ {
		next := strings.IndexByte(text[at:], '"')
		if next < 0 {
			return len(text)
		}
		at += next
		backslashes := 0
		for text[at-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return at + 1
		}
	}
}

func endOfValue(text string, at int) int {
	for depth := 0; at < len(text); at++ {
		switch text[at] {
		case '"':
			if at = endOfString(text, at) - 1; depth == 0 {
				return at + 1
			}
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth <= 0 {
				return at + depth + 1
			}
		case ',', ' ', '\n', '\r', '\t':
			if depth == 0 {
				return at
			}
		}
	}
	return len(text)
}
