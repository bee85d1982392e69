package metacontroller

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	strictjson "sigs.k8s.io/json"

	"github.com/gopf-dev/gopf/internal/adapt"
)

// fields is a JSON object.
type fields = map[string]any

type compositeReply struct {
	Status             fields   `json:"status"`
	Children           []fields `json:"children"`
	ResyncAfterSeconds float64  `json:"resyncAfterSeconds"`
	Finalized          bool     `json:"finalized"`
}

type decoratorReply struct {
	Labels             map[string]*string `json:"labels"`
	Annotations        map[string]*string `json:"annotations"`
	Status             fields             `json:"status"`
	Attachments        []fields           `json:"attachments"`
	ResyncAfterSeconds float64            `json:"resyncAfterSeconds"`
	Finalized          bool               `json:"finalized"`
}

// decode reads a hook's answer. No message quotes it, since it may hold Secrets.
func decode[Reply any](body []byte, strict bool) (reply Reply, err error) {
	var top map[string]json.RawMessage
	if err := json.Unmarshal(body, &top); err != nil || top == nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return reply, fmt.Errorf("its answer is not JSON: %w at byte %d", syntax, syntax.Offset)
		}
		return reply, errors.New("its answer is not a JSON object")
	}
	refused, err := strictjson.UnmarshalStrict(body, &reply)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		got, _, _ := strings.Cut(mismatch.Value, " ") // a number comes with its value
		err = fmt.Errorf("cannot unmarshal %s in %s, where it takes %s", got, mismatch.Field, adapt.Shape(mismatch.Type))
	}
	if err == nil && strict && len(refused) > 0 {
		err = fmt.Errorf("%w; correct it, or set responseUnMarshallMode to loose", refused[0])
	}
	if err == nil {
		err = checkKeys(slices.Sorted(maps.Keys(top)), reflect.TypeFor[Reply]())
	}
	if err != nil {
		return reply, fmt.Errorf("its answer is not valid: %w", err)
	}
	return reply, nil
}

// checkKeys refuses what would read as "no children" by mistake: a key in the wrong
// case, or nothing but unknown keys, as in an error report that came with status 200.
func checkKeys(given []string, reply reflect.Type) error {
	var known []string
	for field := range reply.Fields() {
		known = append(known, field.Tag.Get("json"))
	}
	understood := len(given) == 0
	for _, key := range given {
		at := slices.IndexFunc(known, func(name string) bool { return strings.EqualFold(name, key) })
		if at >= 0 && known[at] != key {
			return fmt.Errorf("the key %q must be spelled %q", key, known[at])
		}
		understood = understood || at >= 0
	}
	if !understood {
		return fmt.Errorf("it has the key %.40q, and none of %s", given[0], strings.Join(known, ", "))
	}
	return nil
}
