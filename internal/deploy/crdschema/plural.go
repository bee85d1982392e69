package crdschema

import (
	"regexp"
	"strings"
)

// lastWord finds the word that ends a CamelCase name.
var lastWord = regexp.MustCompile(`[A-Z]?[a-z]*$`)

var irregularPlurals = map[string]string{
	"child": "children", "person": "people", "criterion": "criteria", "index": "indices", "matrix": "matrices",
	"vertex": "vertices", "axis": "axes", "leaf": "leaves", "shelf": "shelves", "half": "halves",
	"life": "lives", "knife": "knives", "mouse": "mice", "echo": "echoes", "hero": "heroes", "quiz": "quizzes",
	"epoch": "epochs", "alias": "aliases", "atlas": "atlases", "canvas": "canvases", "lens": "lenses",
	"data": "data", "metadata": "metadata", "information": "information", "sheep": "sheep", "fish": "fish",
}

// Plural returns the English plural of kind in lower case, as a resource is
// named: NetworkPolicy gives networkpolicies. A kind that is plural already,
// such as Settings, stays as it is.
func Plural(kind string) string {
	name, word := strings.ToLower(kind), strings.ToLower(lastWord.FindString(kind))
	if plural, found := irregularPlurals[word]; found {
		return strings.TrimSuffix(name, word) + plural
	}
	switch {
	case name == "":
		return ""
	case endsIn(name, "sis"):
		return strings.TrimSuffix(name, "is") + "es"
	case endsIn(kind, "S"), endsIn(name, "ss", "us", "is", "os", "x", "z", "ch", "sh"):
		return name + "es"
	case endsIn(name, "s"):
		return name
	case endsIn(name, "y") && !endsIn(name, "ay", "ey", "iy", "oy", "uy"):
		return strings.TrimSuffix(name, "y") + "ies"
	default:
		return name + "s"
	}
}

func endsIn(name string, endings ...string) bool {
	for _, ending := range endings {
		if strings.HasSuffix(name, ending) {
			return true
		}
	}
	return false
}
