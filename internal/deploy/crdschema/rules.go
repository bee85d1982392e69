package crdschema

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
)

const (
	untypedProblem   = "CEL cannot see a value of no fixed type: remove the %s tag, or give the field a type"
	plainListProblem = `%s needs the old value, which an item has only in a keyed list: tag the list listMapKeys:"...", or move the tag to the list`
)

var (
	usesOldSelf = regexp.MustCompile(`\boldSelf\b`)
	celNameable = regexp.MustCompile(`^[a-zA-Z_./-][a-zA-Z0-9_./-]*$`)
	celEscapes  = strings.NewReplacer("__", "__underscores__", ".", "__dot__", "-", "__dash__", "/", "__slash__")
	celReserved = strings.Fields("as break const continue else false for function if import in let loop namespace null package return true var void while")
)

// applyRules adds rule, rule2 and so on, each with the message of its number.
func (w *walker) applyRules(s *props, tags tagSet, at place) {
	byNumber := func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }
	for _, key := range slices.SortedFunc(maps.Keys(tags), byNumber) {
		if number, isMessage := strings.CutPrefix(key, "message"); isMessage {
			if _, found := tags["rule"+number]; !found {
				w.reportf(at, "%s has no rule: add rule%s, or remove it", key, number)
			}
		}
		number, isRule := strings.CutPrefix(key, "rule")
		if !isRule {
			continue
		}
		rule := apiextensionsv1.ValidationRule{Rule: strings.TrimSpace(tags[key]), Message: strings.TrimSpace(tags["message"+number])}
		switch {
		case rule.Rule == "":
			w.reportf(at, `%s is empty: write a CEL expression, such as "self > 0"`, key)
		case strings.ContainsAny(cmp.Or(rule.Message, rule.Rule), "\r\n"):
			w.reportf(at, "the server takes no line break in a message: give message%s one line", number)
		case isUntyped(*s):
			w.reportf(at, untypedProblem, key)
		case at.inPlainList && usesOldSelf.MatchString(rule.Rule):
			w.reportf(at, plainListProblem, key)
		default:
			s.XValidations = append(s.XValidations, rule)
		}
	}
}

func (w *walker) makeImmutable(n *node, at place) {
	leaf := n.props
	for leaf.Items != nil {
		leaf = *leaf.Items.Schema
	}
	switch {
	case isUntyped(leaf), keepsUnknown(&leaf):
		w.reportf(at, untypedProblem, "immutable")
	case at.inPlainList:
		w.reportf(at, plainListProblem, "immutable")
	default:
		n.XValidations = append(n.XValidations, apiextensionsv1.ValidationRule{Rule: "self == oldSelf", Message: "is immutable"})
		n.immutable = append(n.immutable, fieldpath.Path{})
	}
}

// anchored returns n's schema with rules that keep its immutable fields from
// being removed. A field's own rule is not run when it, or a struct around it,
// is missing, so removing it and setting it anew would get past that.
func (n node) anchored() props {
	for _, path := range n.immutable {
		n.XValidations = append(n.XValidations, apiextensionsv1.ValidationRule{
			Rule:    fmt.Sprintf("!(%s) || %s", celHas("oldSelf", path), celHas("self", path)),
			Message: path.String() + " is immutable and cannot be removed",
		})
	}
	return n.props
}

func celHas(variable string, path fieldpath.Path) string {
	tests := make([]string, len(path))
	for i, key := range path {
		name, _ := celName(key)
		variable += "." + name
		tests[i] = "has(" + variable + ")"
	}
	return strings.Join(tests, " && ")
}

// celName returns the identifier by which the server's CEL knows a JSON key.
func celName(key string) (name string, ok bool) {
	if slices.Contains(celReserved, key) {
		return "__" + key + "__", true
	}
	return celEscapes.Replace(key), celNameable.MatchString(key)
}
