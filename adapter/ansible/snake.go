package ansible

import (
	"regexp"
	"slices"
	"strings"
)

var (
	acronyms   = []string{"HTTP", "URL", "IP"}
	twoNumbers = regexp.MustCompile(`([a-zA-Z])(\d+)([a-zA-Z]\d+)`)
)

// snakeCase gives a key the name that existing roles expect, oddities included.
func snakeCase(key string) string {
	key = strings.Trim(twoNumbers.ReplaceAllString(key, "${1}_${2}_${3}"), " ")
	capital := isUpper(key, 0)
	for _, acronym := range acronyms {
		key = setApart(key, acronym)
	}
	key = strings.NewReplacer("-", "_", " ", "_").Replace(key)
	var out strings.Builder
	length := 0 // of the current word
	for i := range len(key) {
		startsWord := isUpper(key, i) && (length > 0 && isLower(key, i+1) || length > 1 && isLower(key, i-1))
		if startsWord {
			out.WriteByte('_')
			length = 0
		}
		out.WriteByte(key[i])
		if length++; key[i] == '_' {
			length = 0
		}
	}
	first, _, _ := strings.Cut(out.String(), "_")
	if capital && !slices.Contains(acronyms, strings.ToUpper(first)) {
		return "_" + strings.ToLower(out.String())
	}
	return strings.ToLower(out.String())
}

// setApart makes a word of an acronym's first occurrence, with its plural s.
func setApart(key, acronym string) string {
	before, after, found := strings.Cut(key, acronym)
	if !found {
		return key
	}
	if rest, plural := strings.CutPrefix(after, "s"); plural {
		acronym, after = acronym+"S", rest
	}
	if before != "" || after == "" {
		before += "_"
	}
	if after != "" {
		after = "_" + after
	}
	return before + acronym + after
}

func isUpper(s string, i int) bool { return i < len(s) && 'A' <= s[i] && s[i] <= 'Z' }

func isLower(s string, i int) bool { return i < len(s) && 'a' <= s[i] && s[i] <= 'z' }
