package fieldpath

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Parse reads a path: keys joined by dots, with any key that is more than
// letters, digits and a few signs in brackets and quotes. Quotes may be double
// or single, and take Go's backslash escapes.
func Parse(text string) (Path, error) {
	if text == "" {
		return nil, errors.New(`field path is empty: name a field, such as "spec.size"`)
	}
	var path Path
	for rest := text; rest != ""; {
		var key string
		var err error
		switch {
		case rest[0] == '[':
			key, rest, err = cutBracketed(rest[1:], path)
		case len(path) == 0:
			key, rest, err = cutBare(rest, path)
		case rest[0] == '.':
			key, rest, err = cutBare(rest[1:], path)
		default:
			err = fmt.Errorf("a dot is missing after %s", path)
		}
		if err != nil {
			return nil, fmt.Errorf("field path %#q: %w", text, err)
		}
		path = append(path, key)
	}
	return path, nil
}

// String returns the text that Parse reads back as p, or "" for the root.
func (p Path) String() string {
	var text strings.Builder
	for i, key := range p {
		if key == "" || strings.ContainsFunc(key, needsQuotes) {
			text.WriteString("[" + strconv.Quote(key) + "]")
			continue
		}
		if i > 0 {
			text.WriteByte('.')
		}
		text.WriteString(key)
	}
	return text.String()
}

func needsQuotes(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_/", r)
}

func cutBare(text string, parent Path) (key, rest string, err error) {
	end := strings.IndexAny(text, ".[")
	if end < 0 {
		end = len(text)
	}
	key, rest = text[:end], text[end:]
	switch {
	case key == "":
		return "", "", errors.New("a dot must stand between two keys: remove the stray dot")
	case strings.Trim(key, "*") == "":
		return "", "", &ListError{parent}
	case strings.ContainsFunc(key, needsQuotes):
		return "", "", fmt.Errorf("the key %q has special characters: if they are meant, write %s", key, parent.Child(key))
	}
	return key, rest, nil
}

// cutBracketed reads what follows an opening bracket.
func cutBracketed(text string, parent Path) (key, rest string, err error) {
	if text != "" && (text[0] == '"' || text[0] == '\'') {
		if key, rest, err = cutQuoted(text[1:], text[0]); err != nil {
			return "", "", err
		}
		if rest, closed := strings.CutPrefix(rest, "]"); closed {
			return key, rest, nil
		}
		return "", "", fmt.Errorf("a ] is missing after the key %q", key)
	}
	inside, _, closed := strings.Cut(text, "]")
	switch {
	case !closed:
		return "", "", errors.New("a [ is never closed: add the ]")
	case strings.Trim(inside, "0123456789-:,* ") == "", inside[0] == '?', strings.Contains(inside, "="):
		return "", "", &ListError{parent}
	default:
		return "", "", fmt.Errorf("a key in brackets needs quotes: write [%q]", inside)
	}
}

// cutQuoted reads what follows an opening quote.
func cutQuoted(text string, quote byte) (key, rest string, err error) {
	var decoded []byte
	for text != "" {
		if text[0] == quote {
			return string(decoded), text[1:], nil
		}
		if text[0] != '\\' {
			decoded, text = append(decoded, text[0]), text[1:]
			continue
		}
		r, multibyte, tail, err := strconv.UnquoteChar(text, quote)
		if err != nil {
			return "", "", errors.New(`a quoted key has a bad escape: write a backslash as \\`)
		}
		if text = tail; multibyte {
			decoded = utf8.AppendRune(decoded, r)
		} else {
			decoded = append(decoded, byte(r))
		}
	}
	return "", "", fmt.Errorf("a quoted key is never closed: add %c]", quote)
}

// ListError refuses a path that goes into a list, or has a wildcard.
type ListError struct {
	// List is the path up to there.
	List Path
}

func (e *ListError) Error() string {
	const problem = "list indexes and wildcards are not supported: name the whole list or map"
	if len(e.List) == 0 {
		return problem
	}
	return problem + ", " + e.List.String()
}
