// Package textfile reads text as editors save it.
package textfile

import (
	"bytes"
	"errors"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns text as UTF-8 with no byte-order mark. Text with none is taken as it is.
func Decode(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	// The decoder puts this in place of half a character, and reports nothing.
	if broken := []byte(string(utf8.RuneError)); bytes.HasSuffix(text, broken) && !bytes.HasSuffix(data, broken) {
		return nil, errors.New("the UTF-16 text is cut short; save the file as UTF-8")
	}
	return text, err
}

// Read is Decode for a file.
func Read(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if data, err = Decode(data); err != nil {
		return nil, &os.PathError{Op: "read", Path: path, Err: err}
	}
	return data, nil
}
