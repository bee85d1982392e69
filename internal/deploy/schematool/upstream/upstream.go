// Package upstream is the gopf tool's end of package schematool. It runs the API server's own code.
package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/deploy/pruning"
	"github.com/gopf-dev/gopf/internal/deploy/schematool"
)

type schema struct {
	pruning.Schema
	values validation.SchemaValidator
	rules  *cel.Validator
}

// Serve answers requests until their end.
func Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	requests, replies, schemas := json.NewDecoder(in), json.NewEncoder(out), map[string]*schema{}
	for {
		var request schematool.Request
		if err := requests.Decode(&request); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read a request: %w", err)
		}
		var reply schematool.Reply
		var err error
		switch known := schemas[request.Name]; {
		case request.Schema != nil:
			schemas[request.Name], err = compile(request)
		case known == nil:
			err = fmt.Errorf("no schema is named %q", request.Name)
		default:
			reply = known.apply(ctx, jsondoc.Parse(string(request.Object)))
		}
		if err != nil {
			reply.Error = err.Error()
		}
		if err := replies.Encode(reply); err != nil {
			return err
		}
	}
}

func compile(request schematool.Request) (*schema, error) {
	converted, err := pruning.NewSchema(request.Schema)
	if err != nil {
		return nil, err
	}
	values, _, err := validation.NewSchemaValidator(converted.Internal)
	if err != nil {
		return nil, err
	}
	return &schema{converted, values, cel.NewValidator(converted.Structural, true, celconfig.PerCallLimit)}, nil
}

var index = regexp.MustCompile(`\[\d+\]`)

func (s *schema) apply(ctx context.Context, doc jsondoc.Doc) (reply schematool.Reply) {
	defaulting.PruneNonNullableNullsWithoutDefaults(doc, s.Structural)
	defaulting.Default(doc, s.Structural)
	faults := append(validation.ValidateCustomResource(nil, doc, s.values), listtype.ValidateListSetsAndMaps(nil, s.Structural, doc)...)
	if len(faults) == 0 { // rules may rely on types and limits
		faults, _ = s.rules.Validate(ctx, nil, s.Structural, doc, nil, celconfig.RuntimeCELCostBudget)
	}
	for _, fault := range faults {
		// Without the value and its position, one fault reads alike in every object.
		text := fault.Field + ": " + fault.Type.String()
		if fault.Detail != "" {
			text += ": " + fault.Detail
		}
		reply.Faults = append(reply.Faults, index.ReplaceAllString(text, "[]"))
	}
	slices.Sort(reply.Faults)
	return schematool.Reply{Object: json.RawMessage(jsondoc.Text(doc)), Faults: slices.Compact(reply.Faults)}
}
