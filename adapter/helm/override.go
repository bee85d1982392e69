package helm

import (
	"errors"
	"maps"
	"regexp"
	"strconv"
)

// The syntax of helm's --set-string, in which a backslash makes the next character plain.
var (
	overridePath = regexp.MustCompile(`(?s)^(?:\\.|[^\\.=,\[])+(?:\[\d{1,4}\]|\.(?:\\.|[^\\.=,\[])+)*$`)
	pathStep     = regexp.MustCompile(`(?s)\[(\d+)\]|(?:\\.|[^\\.\[])+`)
	listValue    = regexp.MustCompile(`(?s)^\{(?:\\.|[^\\}])*\}$`)
	listItem     = regexp.MustCompile(`(?s)((?:\\.|[^\\,}])*)[,}]`)
	singleValue  = regexp.MustCompile(`(?s)^(?:\\.|[^\\,])*$`)
	escaped      = regexp.MustCompile(`(?s)\\(.)`)
)

func unescape(text string) string { return escaped.ReplaceAllString(text, "$1") }

// override sets a path in values to a text, or to the list of texts that it writes as {a,b}.
func override(values map[string]any, path, text string) error {
	if !overridePath.MatchString(path) {
		return errors.New(`it is not a path: write one like image.tag or hosts[0].name, with a backslash before any other '.', '[', '=' or ','`)
	}
	var value any = text // with a bare comma, which the SDK cannot read
	switch {
	case listValue.MatchString(text):
		var items []any
		for _, item := range listItem.FindAllStringSubmatch(text[1:], -1) {
			items = append(items, unescape(item[1]))
		}
		value = items
	case singleValue.MatchString(text):
		value = unescape(text)
	}
	withValue(values, pathStep.FindAllStringSubmatch(path, -1), value)
	return nil
}

// withValue returns a tree that has a value at the end of some matches of pathStep.
func withValue(tree any, steps [][]string, value any) any {
	if len(steps) == 0 {
		return value
	}
	if index, err := strconv.Atoi(steps[0][1]); err == nil {
		items, _ := tree.([]any)
		items = append(items, make([]any, max(0, index+1-len(items)))...)
		items[index] = withValue(items[index], steps[1:], value)
		return items
	}
	fields, isMap := tree.(map[string]any)
	if !isMap {
		fields = map[string]any{}
	}
	key := unescape(steps[0][0])
	fields[key] = withValue(fields[key], steps[1:], value)
	return fields
}

// withOverrides merges maps, and replaces anything else. It changes neither argument.
func withOverrides(values, overrides map[string]any) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, values)
	for key, value := range overrides {
		if inner, isMap := value.(map[string]any); isMap {
			given, _ := values[key].(map[string]any)
			value = withOverrides(given, inner)
		}
		merged[key] = value
	}
	return merged
}
