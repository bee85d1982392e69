package edit

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

// evidence is what there is to go by for an item that shows no likeness to an old one.
type evidence int

const (
	// byMemory is for a function that changed the very value that was decoded.
	byMemory evidence = iota
	// byValue is for a value that was decoded apart, as for an update.
	byValue
	// byPosition is for two forms of the same data, as in a conversion.
	byPosition
)

const none = -1

// usualKeys are the fields that identify the items of most lists.
var usualKeys = []string{"name", "id", "key", "type"}

// matcher finds out which old item each item of a list or map comes from. No old
// item is given to two new ones. Its steps take time in proportion to the items.
type matcher struct {
	was, now []*node
	// origins has an index in was for each of now, and successors the reverse.
	origins, successors []int
	// keys are the fields that identify an item, if there are any.
	keys []string
	// doubtful lists old items of which nothing shows whether they were changed or replaced.
	doubtful []int
}

func newMatcher(was, now []*node, listKeys string) *matcher {
	m := &matcher{was: was, now: now, origins: slices.Repeat([]int{none}, len(now)), successors: slices.Repeat([]int{none}, len(was))}
	if listKeys != "" {
		m.keys = strings.Split(strings.ReplaceAll(listKeys, " ", ""), ",")
	} else if at := slices.IndexFunc(usualKeys, m.identifies); at >= 0 {
		m.keys = usualKeys[at : at+1]
	}
	return m
}

// identifies reports whether a field is set in every old item, and differs in all.
func (m *matcher) identifies(key string) bool {
	seen := map[uint64]bool{}
	for _, item := range m.was {
		field := item.fields[key]
		if field == nil || field.isZero() || seen[field.content] {
			return false
		}
		seen[field.content] = true
	}
	return true
}

func (m *matcher) keyOf(item *node) (key uint64, has bool) {
	for _, name := range m.keys {
		if field := item.fields[name]; field != nil {
			key, has = hash(key, field.content), true
		}
	}
	return key, has
}

func (m *matcher) match(i, j int) {
	if m.successors[i] == none && m.origins[j] == none {
		m.successors[i], m.origins[j] = j, i
	}
}

// matchItems goes from the strongest evidence to the weakest.
func (m *matcher) matchItems(last evidence) {
	m.matchEqual(identityOf, false)
	m.matchEqual(m.keyOf, true)
	m.matchByAddresses()
	m.matchEqual(func(item *node) (uint64, bool) { return item.content, true }, false)
	if m.keys == nil {
		m.matchSimilar()
	}
	m.matchPlaces(last)
	if last == byMemory && m.keys == nil && len(m.was) == len(m.now) {
		m.doubtShifts()
	}
}

// doubtShifts is for items that have only numbers to go by. Adding one to each of
// 1, 2, 3 leaves the same trace as removing the first and appending a 4.
func (m *matcher) doubtShifts() {
	var removed []int
	shifted := false
	for i, was := range m.was {
		if m.successors[i] == i {
			continue
		}
		if _, changes := compareFields(was, m.now[i]); was.hasStrings || was.address != nil || changes > 1 || currentContent(was.element) != m.now[i].content {
			return
		}
		if m.successors[i] == none {
			removed = append(removed, i)
		} else {
			shifted = true
		}
	}
	if shifted {
		m.doubtful = append(m.doubtful, removed...)
	}
}

// matchEntries is matchItems for the entries of a map, which have these keys.
func (m *matcher) matchEntries(wasKeys, nowKeys []string) {
	byKey := func(also func(i, j int) bool) {
		for j, key := range nowKeys {
			if i, found := slices.BinarySearch(wasKeys, key); found && also(i, j) {
				m.match(i, j)
			}
		}
	}
	byKey(func(i, j int) bool { return m.was[i].identity == m.now[j].identity })
	m.matchEqual(identityOf, false)
	byKey(func(int, int) bool { return true })
	m.matchByAddresses()
	m.matchEqual(func(entry *node) (uint64, bool) { return entry.content, !entry.hasStrings }, true)
}

func identityOf(item *node) (uint64, bool) { return item.identity, item.hasStrings }

// unmatched groups the indexes of the items that have no partner yet.
func unmatched(items []*node, partners []int, groupOf func(*node) (uint64, bool)) map[uint64][]int {
	groups := map[uint64][]int{}
	for i, item := range items {
		if group, has := groupOf(item); has && partners[i] == none {
			groups[group] = append(groups[group], i)
		}
	}
	return groups
}

// matchEqual matches the items of each group in order or, with onlyUnique, only
// those that are alone in theirs.
func (m *matcher) matchEqual(groupOf func(*node) (uint64, bool), onlyUnique bool) {
	before := unmatched(m.was, m.successors, groupOf)
	for group, news := range unmatched(m.now, m.origins, groupOf) {
		olds := before[group]
		if onlyUnique && len(olds)*len(news) != 1 {
			continue
		}
		if len(olds) != len(news) { // some were added or changed, so those that stayed put come first
			for _, j := range news {
				if _, stayed := slices.BinarySearch(olds, j); stayed {
					m.match(j, j)
				}
			}
			olds = slices.DeleteFunc(olds, func(i int) bool { return m.successors[i] != none })
			news = slices.DeleteFunc(news, func(j int) bool { return m.origins[j] != none })
		}
		for at := range min(len(olds), len(news)) {
			m.match(olds[at], news[at])
		}
	}
}

// matchBest lets each trait of a new item vote for the one old item that has it too.
// The pairs with the most votes are matched first, if they are acceptable.
func (m *matcher) matchBest(traitsOf func(*node) []uint64, acceptable func(i, j, votes int) bool) {
	owners := map[uint64]int{}
	for i, item := range m.was {
		if m.successors[i] != none {
			continue
		}
		for _, trait := range traitsOf(item) {
			if _, shared := owners[trait]; shared {
				owners[trait] = none
			} else {
				owners[trait] = i
			}
		}
	}
	type pair struct{ i, j int }
	var pairs []pair
	votes := map[pair]int{}
	for j, item := range m.now {
		if m.origins[j] != none {
			continue
		}
		for _, trait := range traitsOf(item) {
			if i, owned := owners[trait]; owned && i != none {
				if votes[pair{i, j}]++; votes[pair{i, j}] == 1 {
					pairs = append(pairs, pair{i, j})
				}
			}
		}
	}
	distance := func(p pair) int { return max(p.i-p.j, p.j-p.i) }
	slices.SortStableFunc(pairs, func(a, b pair) int { return cmp.Or(votes[b]-votes[a], distance(a)-distance(b)) })
	for _, p := range pairs {
		if m.successors[p.i] == none && m.origins[p.j] == none && acceptable(p.i, p.j, votes[p]) {
			m.match(p.i, p.j)
		}
	}
}

// matchByAddresses finds items that were changed, by the fields that were not.
func (m *matcher) matchByAddresses() {
	var addresses func(n *node, path uint64, found []uint64) []uint64
	addresses = func(n *node, path uint64, found []uint64) []uint64 {
		if n.address != nil {
			found = append(found, hash(path, n.address))
		}
		if n.kind == reflect.Struct {
			for _, key := range n.keys {
				found = addresses(n.fields[key], hash(path, key), found)
			}
		}
		return found
	}
	m.matchBest(func(item *node) []uint64 { return addresses(item, 0, nil) },
		func(i, j, votes int) bool { return votes > rewritten(m.was[i], m.now[j]) })
}

// rewritten counts the strings that are equal but no copies, as in an item that was built anew.
func rewritten(was, now *node) (count int) {
	switch {
	case was == nil:
	case now.kind == reflect.String && same(was, now) && was.address != now.address:
		return 1
	case now.kind == reflect.Struct:
		for key, field := range now.fields {
			count += rewritten(was.fields[key], field)
		}
	}
	return count
}

// matchSimilar matches items that agree in their names, if they have any, and in most
// of the fields that are set.
func (m *matcher) matchSimilar() {
	m.matchBest(func(item *node) (values []uint64) {
		for _, key := range item.keys {
			if field := item.fields[key]; !field.isZero() {
				values = append(values, hash(key, field.content))
			}
		}
		return values
	}, func(i, j, _ int) bool {
		equal, different := compareFields(m.was[i], m.now[j])
		was, now := m.was[i].fields["name"], m.now[j].fields["name"]
		return equal > different && (was == nil || now == nil || was.content == now.content)
	})
}

// compareFields does not count fields that are zero in both.
func compareFields(was, now *node) (equal, different int) {
	if !was.isObject() || !now.isObject() {
		return 0, 1
	}
	if len(was.fields) > len(now.fields) {
		was, now = now, was
	}
	different = len(now.fields)
	for key, field := range was.fields {
		switch other := now.fields[key]; {
		case other == nil:
			different++
		case other.content == field.content:
			if different--; !field.isZero() {
				equal++
			}
		}
	}
	return equal, different
}

// matchPlaces decides, for each old item that is left, whether the new item in its
// place is the same one with changes.
func (m *matcher) matchPlaces(by evidence) {
	// steady means that nothing was removed or moved, which would shift others into the place.
	steady, lastMatched := len(m.now) >= len(m.was), none
	for i, j := range m.successors {
		if j != none {
			steady = steady && (lastMatched == none || j-i == m.successors[lastMatched]-lastMatched)
			lastMatched = i
		}
	}
	left := unmatched(m.now, m.origins, func(item *node) (uint64, bool) { return item.content, true })
	next := 0
	for i, was := range m.was {
		if m.successors[i] != none {
			next = m.successors[i] + 1
			continue
		}
		j, inPlace := next, false
		if by == byMemory && len(left) > 0 && !was.isLeaf() {
			if content := currentContent(was.element); len(left[content]) > 0 {
				j, inPlace, left[content] = left[content][0], true, left[content][1:]
			}
		}
		if j >= len(m.now) || m.origins[j] != none {
			continue
		}
		now := m.now[j]
		next = j + 1
		oldKey, _ := m.keyOf(was)
		newKey, keyed := m.keyOf(now)
		renamed := keyed && oldKey != newKey
		_, changes := compareFields(was, now)
		switch elsewhere := by == byMemory && !inPlace; {
		case by == byPosition:
			if len(m.was) == len(m.now) && !renamed {
				m.match(i, j)
			}
		case renamed && changes > 1, elsewhere && (renamed || changes > 1), by == byMemory && rewritten(was, now) > 0:
			// It is another item.
		default:
			m.match(i, j)
			// Removing the last item and appending one leaves the same trace as renaming it.
			if changes > 1 || !steady || elsewhere || renamed && i > lastMatched {
				m.doubtful = append(m.doubtful, i)
			}
		}
	}
}

// currentContent is the hash of what an array's element holds now, or 0.
func currentContent(element reflect.Value) uint64 {
	if !element.CanAddr() {
		return 0
	}
	value, err := jsondoc.Value(element.Addr().Interface())
	if err != nil {
		return 0
	}
	return untyped(value).content
}

func (m *matcher) originOf(j int) *node {
	if m.origins[j] == none {
		return nil
	}
	return m.was[m.origins[j]]
}
