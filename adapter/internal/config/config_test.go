package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type watch struct {
	Kind  string `json:"kind"`
	Inner struct {
		Size int `json:"size"`
	} `json:"inner"`
}

func TestDecodeReadsFilesAsSaved(t *testing.T) {
	got, err := Decode[watch]([]byte("\ufeff# note\r\n---\r\n---\r\nkind: A\r\n---\r\n# nothing\r\n---\r\n{\"kind\": \"B\"}\r\n"))
	if want := []watch{{Kind: "A"}, {Kind: "B"}}; err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %v, %v; want %v", got, err, want)
	}
}

func TestLoadNamesWhatItRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"inner: {colour: red}":   `"inner.colour"`,
		"Kind: A":                `"Kind"`,
		"kind: A\nkind: B":       `"kind"`,
		"inner: {size: big}":     "inner.size",
		"kind: A\n---\nother: 1": "document 2",
	} {
		path := filepath.Join(t.TempDir(), "watches.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load[watch](path); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%q: got %v, want the file and %s", text, err, want)
		}
	}
}
