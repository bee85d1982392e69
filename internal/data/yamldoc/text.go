package yamldoc

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/gopf-dev/gopf/internal/data/textfile"
)

// decodeText returns data as UTF-8 with LF line ends.
func decodeText(data []byte) (string, error) {
	data, err := textfile.Decode(data)
	if err != nil {
		return "", err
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
		line = strings.TrimPrefix(line, "\ufeff") // YAML allows one before each document, as joined files have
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
