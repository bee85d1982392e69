package object

import (
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

func FuzzMergedIsAMergePatch(f *testing.F) {
	f.Add(`{"spec":{"n":9007199254740993,"<":"é\n"},"status":{"a":{"b":1,"c":[{}]},"z":"null"}}`, `{"status":{"a":{"b":null,"d":{"e":null}},"m":[1],"z":{"y":{}}}}`)
	f.Add(`{"status":{"a":{"b":1}}}`, `{"status":null,"other":{"a\"":false},"metadata":{"finalizers":null}}`)
	f.Add(`{"status":{"a":{"b":1}}}`, `{"status":{"a":[{"b":null}]}}`)
	f.Fuzz(func(t *testing.T, body, change string) {
		doc := jsondoc.Merge(jsondoc.Parse(body), jsondoc.Doc{"apiVersion": "v1", "kind": "Thing", "metadata": jsondoc.Doc{"name": "a", "managedFields": nil}})
		text, patch := jsondoc.Text(doc), jsondoc.Text(jsondoc.Merge(nil, nil))
		if parsed := jsondoc.Parse(change); parsed != nil {
			patch = jsondoc.Text(parsed)
		}
		got, ok := parse(t, text).Merged(patch)
		want, err := jsonpatch.MergePatch([]byte(text), []byte(patch))
		if sorted := jsondoc.Text(jsondoc.Parse(string(want))); ok && (err != nil || got != sorted) {
			t.Errorf("got\n%s\nwant\n%s %v", got, sorted, err)
		}
		if !ok && !strings.Contains(patch, "[") && strings.Count(patch, "{") <= maxMergeDepth {
			t.Errorf("%s is left to the server", patch)
		}
	})
}

func TestAGuessHoldsOnlyIfTheMetadataIsAsSent(t *testing.T) {
	const sent = `{"apiVersion":"v1","kind":"Thing","metadata":{"annotations":{},"finalizers":["f"],"generation":2,"name":"a","ownerReferences":[{"controller":true,"uid":"u"}],"resourceVersion":"7"},"spec":1}`
	const owners = `,"ownerReferences":[{"uid":"u","controller":true}]`
	for metadata, holds := range map[string]bool{
		`"generation":2,"finalizers":["f"]` + owners:                         true,
		`"generation":3,"finalizers":["f"]` + owners:                         false,
		`"generation":2` + owners:                                            false,
		`"generation":2,"finalizers":["f"],"labels":{"a":"b"}` + owners:      false,
		`"generation":2,"finalizers":["f"],"annotations":{"a":"b"}` + owners: false,
		`"generation":2,"finalizers":["f"],"ownerReferences":[{"uid":"u"}]`:  false,
	} {
		guess := parser.Guessed(sent, parse(t, `{"metadata":{"name":"a","resourceVersion":"10",`+metadata+`}}`), GuessedBody)
		if holds != (guess != nil) || holds && (guess.JSON() != strings.Replace(sent, `"7"`, `"10"`, 1) || new(Packer).Pack(guess).Unpacked().Guess != GuessedBody) {
			t.Errorf("for %s the guess is %+v", metadata, guess)
		}
	}
}
