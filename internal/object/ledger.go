package object

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/gopf-dev/gopf/internal/names"
)

// escaper turns JSON text into the inside of a JSON string. Compact JSON has no
// other character that needs it.
var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// Ledgers is the text found in the two places where a ledger can be.
type Ledgers struct{ Status, Annotation string }

// Ledgers reads the ledgers of the operator that the object was parsed for.
func (o *Object) Ledgers(operator names.Operator) Ledgers {
	inStatus, inAnnotation := o.findLedgers(operator)
	return Ledgers{Status: o.unfolded(inStatus), Annotation: o.unfolded(inAnnotation)}
}

// HasLedger reports whether there is text in either place.
func (o *Object) HasLedger(operator names.Operator) bool {
	if o.fold != 0 {
		return true
	}
	inStatus, inAnnotation := o.findLedgers(operator)
	return inStatus.Exists() || inAnnotation.Exists()
}

func (o *Object) findLedgers(operator names.Operator) (inStatus, inAnnotation gjson.Result) {
	return o.find("status", names.StatusField, string(operator)), o.find("metadata", "annotations", operator.Ledger())
}

func (o *Object) unfolded(value gjson.Result) string {
	switch {
	case value.Type != gjson.String:
		return value.Raw
	case o.fold != 0 && o.fold == spanOf(value).end-1:
		return value.Str + o.Essence()
	}
	return value.Str
}

func (o *Object) folded(operator names.Operator) *Object {
	ledger, inAnnotation := o.findLedgers(operator)
	if !ledger.Exists() {
		ledger = inAnnotation
	}
	if ledger.Type != gjson.String || !strings.HasSuffix(ledger.Str, "}") {
		return o
	}
	copyOfEssence := escaper.Replace(o.Essence())
	if !strings.HasSuffix(ledger.Raw, `\n`+copyOfEssence+`"`) {
		return o
	}
	end := int(spanOf(ledger).end) - 1
	start := end - len(copyOfEssence)
	short := index(o.text[:start] + o.text[end:])
	short.fold = int32(start)
	return short
}

// AnnotationBytes is what the annotations other than the named one count against
// the API server's limit.
func (o *Object) AnnotationBytes(except string) int {
	total := 0
	o.find("metadata", "annotations").ForEach(func(key, value gjson.Result) bool {
		if key.Str != except {
			total += len(key.Str) + len(value.Str)
		}
		return true
	})
	return total
}
