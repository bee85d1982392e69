package helm

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/gopf-dev/gopf/handler"
)

const (
	// helm refuses a --set that goes past these.
	maxSetDepth, maxSetIndex = 30, 65536
	// maxSetFlags is well within what Linux and macOS allow for arguments.
	maxSetFlags = 512 << 10
)

// Helm reads values as YAML, which forbids or folds these where JSON leaves them bare.
var unfitForYAML = regexp.MustCompile(`[\x{7f}-\x{9f}\x{feff}\x{fffe}\x{ffff}]`)

// valueFlags puts the values in a file, and returns the flags that give them to helm.
func valueFlags(dir string, values map[string]any) ([]string, error) {
	text, err := json.Marshal(values)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "values.yaml")
	fit := unfitForYAML.ReplaceAllStringFunc(string(text), func(char string) string { return fmt.Sprintf(`\u%04x`, []rune(char)[0]) })
	if err := os.WriteFile(path, []byte(fit+"\n"), 0o600); err != nil {
		return nil, err
	}
	var integers setFlags
	if integers.add(nil, 0, values); integers.size > maxSetFlags {
		return nil, handler.Permanent(fmt.Errorf("the paths of the spec's whole numbers take more than the limit of %d bytes: move some into the chart's values", maxSetFlags))
	}
	return append(integers.flags, "--values="+path), nil
}

// setFlags give whole numbers once more. In a file helm reads them as floats, which
// templates print as 1.2e+06 and cannot compare with an integer.
type setFlags struct {
	flags []string
	size  int
}

var setSyntax = strings.NewReplacer(`\`, `\\`, `.`, `\.`, `[`, `\[`, `=`, `\=`, `,`, `\,`)

func (s *setFlags) add(path []byte, depth int, value any) {
	switch value := value.(type) {
	case int64:
		if s.size <= maxSetFlags {
			flag := "--set=" + string(path[1:]) + "=" + strconv.FormatInt(value, 10)
			s.flags, s.size = append(s.flags, flag), s.size+len(flag)
		}
	case map[string]any:
		for key, member := range value {
			if key != "" && !strings.ContainsRune(key, 0) && depth < maxSetDepth { // no flag can name the others
				s.add(append(append(path, '.'), setSyntax.Replace(key)...), depth+1, member)
			}
		}
	case []any:
		for i, item := range value[:min(len(value), maxSetIndex)] {
			s.add(fmt.Appendf(path, "[%d]", i), depth, item)
		}
	}
}
