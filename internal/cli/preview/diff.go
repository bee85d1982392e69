package preview

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/data/redact"
)

// Difference is one changed value. Old and New are JSON, perhaps cut or masked, and empty where there is none.
type Difference struct {
	Path string `json:"path"`
	Old  string `json:"old,omitempty"`
	New  string `json:"new,omitempty"`
	// field is Path without the names and positions of list items. It is not masked.
	field string
}

// differ compares two objects for people to read. Unlike snapshot.Diff, it goes into lists.
type differ struct {
	// secretPaths have their values left out, and hide masks secrets anywhere else.
	secretPaths []fieldpath.Path
	hide        func(string) string
	// byLeaves lists each value of a part that comes or goes, and not the part as one.
	byLeaves bool
	found    []Difference
}

// place is where a differ is. keys leaves out the items of lists.
type place struct {
	keys        fieldpath.Path
	path, field string
}

func (at place) key(key string) place {
	text := fieldpath.Path{key}.String()
	if text[0] != '[' && at.path != "" {
		text = "." + text
	}
	return place{at.keys.Child(key), at.path + text, at.field + text}
}

func (at place) item(label string) place {
	return place{at.keys, at.path + "[" + label + "]", at.field + "[]"}
}

func (d differ) between(before, after jsondoc.Doc) []Difference {
	if d.hide == nil {
		d.hide = redact.Secrets(nil).Hide
	}
	d.objects(place{}, before, after)
	return d.found
}

func (d *differ) objects(at place, before, after jsondoc.Doc) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		if key == "value" && before[key] != nil && after[key] == nil && jsondoc.Child(after, "valueFrom")["secretKeyRef"] != nil {
			d.add(at.key(key), before[key], nil, mask) // it has moved to a Secret, which no handler need read
			continue
		}
		d.values(at.key(key), before[key], after[key])
	}
}

func mask(any) string { return redact.Mask }

func (d *differ) values(at place, before, after any) {
	if jsondoc.Equal(before, after) {
		return
	}
	oneSided := d.byLeaves && (before == nil || after == nil)
	wasObject, isObject := as[jsondoc.Doc](before), as[jsondoc.Doc](after)
	wasList, isList := as[[]any](before), as[[]any](after)
	switch {
	case wasObject != nil && isObject != nil, oneSided && len(wasObject)+len(isObject) > 0:
		d.objects(at, wasObject, isObject)
	case (wasList != nil && isList != nil || oneSided) && d.lists(at, wasList, isList):
	case slices.ContainsFunc(d.secretPaths, at.keys.Overlaps):
		d.add(at, before, after, mask)
	default:
		before, after = d.changedLines(before, after)
		d.add(at, before, after, func(value any) string { return redact.Cut(d.hide(jsondoc.Text(d.masked(value)))) })
	}
}

// masked goes before encoding, which would escape a secret that is quoted in a string once more.
func (d *differ) masked(value any) any {
	switch value := value.(type) {
	case string:
		return d.hide(value)
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = d.masked(item)
		}
		return items
	case jsondoc.Doc:
		fields := jsondoc.Doc{}
		for key, field := range value {
			fields[key] = d.masked(field)
		}
		return fields
	}
	return value
}

func as[T any](value any) T {
	typed, _ := value.(T)
	return typed
}

func (d *differ) add(at place, before, after any, show func(any) string) {
	difference := Difference{Path: d.hide(at.path), field: at.field}
	if before != nil {
		difference.Old = show(before)
	}
	if after != nil {
		difference.New = show(after)
	}
	d.found = append(d.found, difference)
}

// lists compares items by name, or else by position. It reports false if neither would show what has changed.
func (d *differ) lists(at place, before, after []any) bool {
	if slices.ContainsFunc(d.secretPaths, at.keys.Within) { // the names are values too
		return false
	}
	was, now, count := byName(before), byName(after), len(d.found)
	switch {
	case was != nil && now != nil:
		names := slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(now))
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			d.values(at.item(name), was[name], now[name])
		}
	case len(before) == len(after):
		for i := range before {
			d.values(at.item(strconv.Itoa(i)), before[i], after[i])
		}
	}
	return len(d.found) > count
}

// byName is nil unless each item has a name of its own.
func byName(items []any) jsondoc.Doc {
	named := jsondoc.Doc{}
	for _, item := range items {
		name := as[string](as[jsondoc.Doc](item)["name"])
		if name == "" || named[name] != nil {
			return nil
		}
		named[name] = item
	}
	return named
}

// changedLines cuts two texts down to the lines that differ. It masks them first, since part of a secret would not be.
func (d *differ) changedLines(before, after any) (any, any) {
	if !strings.Contains(as[string](before), "\n") || !strings.Contains(as[string](after), "\n") {
		return before, after
	}
	was, now := strings.SplitAfter(d.hide(before.(string)), "\n"), strings.SplitAfter(d.hide(after.(string)), "\n")
	var head, tail string
	for min(len(was), len(now)) > 1 && was[0] == now[0] {
		was, now, head = was[1:], now[1:], "..."
	}
	for min(len(was), len(now)) > 1 && was[len(was)-1] == now[len(now)-1] {
		was, now, tail = was[:len(was)-1], now[:len(now)-1], "..."
	}
	return head + strings.Join(was, "") + tail, head + strings.Join(now, "") + tail
}

const maxFieldsNamed = 8

// listed joins the first few of some texts, each once.
func listed(texts []string) string {
	slices.Sort(texts)
	if texts = slices.Compact(texts); len(texts) > maxFieldsNamed {
		texts = append(texts[:maxFieldsNamed:maxFieldsNamed], strconv.Itoa(len(texts)-maxFieldsNamed)+" more")
	}
	return redact.Cut(strings.Join(texts, ", "))
}
