package textfile_test

import (
	"testing"

	"github.com/gopf-dev/gopf/internal/data/textfile"
)

func TestDecode(t *testing.T) {
	for saved, want := range map[string]string{
		"": "", "a": "a", "\ufeff": "", "\ufeffé": "é", "\xff\xfe\xe9\x00": "é", "\xfe\xff\x00\xe9": "é", "caf\xe9": "caf\xe9", "a\ufffd": "a\ufffd",
	} {
		if got, err := textfile.Decode([]byte(saved)); err != nil || string(got) != want {
			t.Errorf("%q gave %q, %v; want %q", saved, got, err, want)
		}
	}
}
