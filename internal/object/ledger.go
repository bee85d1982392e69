package object

import (
	"slices"
	"strings"
	"sync"

	"github.com/gopf-dev/gopf/internal/object/names"
)

// escaper turns JSON text into the inside of a JSON string. Compact JSON has no
// other character that needs it.
var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

var essenceBuffers = sync.Pool{New: func() any { return new([]byte) }}

// Ledgers is the text found in the two places where a ledger can be.
type Ledgers struct{ Status, Annotation string }

// Ledgers reads the ledgers of the operator that the object was parsed for.
func (o *Object) Ledgers(operator names.Operator) Ledgers {
	o = o.Unpacked()
	inStatus, inAnnotation := o.findLedgers(operator)
	return Ledgers{Status: o.unfolded(inStatus), Annotation: o.unfolded(inAnnotation)}
}

// HasLedger reports whether there is text in either place.
func (o *Object) HasLedger(operator names.Operator) bool {
	if o.fold != 0 {
		return true
	}
	inStatus, inAnnotation := o.Unpacked().findLedgers(operator)
	return inStatus.end != 0 || inAnnotation.end != 0
}

// OtherOperators lists, in order, the other operators that have a ledger on the object.
func (o *Object) OtherOperators(self names.Operator) (others []names.Operator) {
	o = o.Unpacked()
	for e := range entries(o.text, o.find("status", names.StatusField)) {
		if e.name != string(self) {
			others = append(others, names.Operator(e.name))
		}
	}
	for e := range entries(o.text, o.find("metadata", "annotations")) {
		if name, isLedger := strings.CutSuffix(e.name, names.Operator("").Ledger()); isLedger && name != string(self) {
			others = append(others, names.Operator(name))
		}
	}
	slices.Sort(others)
	return slices.Compact(others)
}

func (o *Object) findLedgers(operator names.Operator) (inStatus, inAnnotation span) {
	return o.find("status", names.StatusField, string(operator)), o.find("metadata", "annotations", operator.Ledger())
}

func (o *Object) unfolded(value span) string {
	switch raw := value.in(o.text); {
	case !strings.HasPrefix(raw, `"`):
		return raw
	case o.fold != 0 && o.fold == value.end-1:
		return view(o.appendEssence(append(make([]byte, 0, len(o.text)), unquote(raw)...)))
	default:
		return unquote(raw)
	}
}

// copyOfEssence finds the last line of the ledger, if that is the object's essence.
func (o *Object) copyOfEssence(operator names.Operator, annotations span) span {
	ledger := o.find("status", names.StatusField, string(operator))
	if ledger.end == 0 && annotations.end != 0 {
		ledger = member(o.text, annotations, operator.Ledger())
	}
	rest, found := strings.CutSuffix(ledger.in(o.text), `"`)
	if !found || !strings.HasSuffix(rest, "}") {
		return span{}
	}
	scratch := essenceBuffers.Get().(*[]byte)
	defer essenceBuffers.Put(scratch)
	essence := o.appendEssence((*scratch)[:0])
	*scratch = essence
	at := len(rest)
	for i := len(essence) - 1; i >= 0; i-- {
		if at--; at < 1 || rest[at] != essence[i] {
			return span{}
		}
		if essence[i] == '"' || essence[i] == '\\' {
			if at--; rest[at] != '\\' {
				return span{}
			}
		}
	}
	if !strings.HasSuffix(rest[:at], `\n`) {
		return span{}
	}
	return span{ledger.start + int32(at), ledger.end - 1}
}

// AnnotationBytes is what the annotations other than the named one count against
// the API server's limit.
func (o *Object) AnnotationBytes(except string) (total int) {
	o = o.Unpacked()
	for e := range entries(o.text, o.find("metadata", "annotations")) {
		if e.name != except {
			total += len(e.name) + len(unquote(e.value.in(o.text)))
		}
	}
	return total
}
