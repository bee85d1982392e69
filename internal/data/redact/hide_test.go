package redact_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/data/redact"
)

func TestHideLeavesNoPartOfASecret(t *testing.T) {
	secrets := redact.Of("hunter2", "ter2000", "dact", "1234")
	for text, want := range map[string]string{
		"": "", "hunter": "hunter", "a hunter2 é": "a [redacted] é", "hunter2hunter2": "[redacted][redacted]", "hunter2000!": "[redacted]!",
	} {
		if got := secrets.Hide(text); got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
	for value, want := range map[string]bool{`["a hunter2"]`: true, `{"hunter2":0}`: true, `[1234]`: true, `["hunt","er2",12345]`: false} {
		if got := secrets.Within(jsondoc.ParseValue(value)); got != want {
			t.Errorf("within %s: %v", value, got)
		}
	}
}

func BenchmarkHide(b *testing.B) {
	for _, count := range []int{1000, 10000} {
		values := make([]string, count)
		for i := range values {
			values[i] = fmt.Sprintf("secret-%06d", i)
		}
		secrets, text := redact.Of(values...), strings.Join(values, " ")
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				secrets.Hide(text)
			}
		})
	}
}

func TestAPoolHidesWhatItsSecretsWould(t *testing.T) {
	var pool redact.Pool
	first, second := redact.Of("hunter2", "1234"), redact.Of("hunter", "hunter2000", "ter2!")
	pool.Add(first)
	pool.Add(second)
	for _, text := range []string{"", "123", "01234", "hunte", "hunter200", "a hunter2000 é hunter2!"} {
		if got, want := pool.Hide(text), first.Plus(second).Hide(text); got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}
