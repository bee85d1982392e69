package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

const byteOrderMark = "\ufeff"

// decodeText returns data as UTF-8 with LF line ends.
func decodeText(data []byte) (string, error) {
	if bytes.HasPrefix(data, []byte{0xff, 0xfe}) || bytes.HasPrefix(data, []byte{0xfe, 0xff}) {
		if len(data)%2 != 0 {
			return "", errors.New("the UTF-16 text is cut short; save the file as UTF-8")
		}
		var err error
		if data, err = unicode.UTF16(unicode.BigEndian, unicode.ExpectBOM).NewDecoder().Bytes(data); err != nil {
			return "", fmt.Errorf("decode UTF-16: %w", err)
		}
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	number := 0
	for line := range strings.Lines(text) {
		number++
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return "", fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8", number)
		}
	}
	return text, nil
}

// A section is the text between two document markers, from its first content on.
type section struct {
	line int
	text string
}

// split cuts text at the markers "---" and "...", which YAML forbids at the start
// of a line anywhere else. It leaves out sections without content.
func split(text string) []section {
	var (
		sections      []section
		current       strings.Builder
		number, start int
	)
	flush := func() {
		if current.Len() > 0 {
			sections = append(sections, section{line: start, text: current.String()})
			current.Reset()
		}
	}
	for line := range strings.Lines(text) {
		number++
		line = strings.TrimPrefix(line, byteOrderMark) // joined files have one each
		if isMarker(line) {
			flush()
			line = strings.TrimLeft(line[len("---"):], " \t")
		}
		if current.Len() == 0 {
			content := strings.TrimSpace(line)
			if content == "" || content[0] == '#' || strings.HasPrefix(line, "%YAML") {
				continue
			}
			start = number
		}
		current.WriteString(line)
	}
	flush()
	return sections
}

func isMarker(line string) bool {
	if !strings.HasPrefix(line, "---") && !strings.HasPrefix(line, "...") {
		return false
	}
	return len(line) == 3 || strings.ContainsRune(" \t\n", rune(line[3]))
}
