package shell

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-logr/logr"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/gopf-dev/gopf/adapter/internal/process"
	"github.com/gopf-dev/gopf/internal/adapt"
	"github.com/gopf-dev/gopf/yamlfile"
)

// run runs a hook once and carries out what it asks for. readAnswer is for webhooks.
func (s *session) run(ctx context.Context, log logr.Logger, h *hook, contexts []bindingContext, readAnswer func(runFiles) error) (err error) {
	defer func(began time.Time) { countRun(h, time.Since(began), err) }(time.Now())
	files, err := newRunFiles()
	if err != nil {
		return err
	}
	defer files.remove()
	env, err := files.prepare(contexts)
	if err != nil {
		return err
	}
	command := process.Command{Program: h.path, Dir: filepath.Dir(h.path), Env: slices.Concat(env, s.Env), Timeout: s.Timeout, Log: log}
	disconnect, err := connect(ctx, &command, s.config)
	if err != nil {
		return err
	}
	failure := command.Run(ctx)
	disconnect()
	if _, exited := errors.AsType[*process.ExitError](failure); failure != nil && !exited {
		return failure
	}
	// All files are checked first, so that nonsense in any changes nothing.
	operations, patchErr := readList(files, patchFile, decodeStrictly[operation])
	if failure != nil {
		return errors.Join(failure, s.patcher.apply(ctx, slices.DeleteFunc(operations, func(o operation) bool { return !o.outlivesFailure() })))
	}
	measures, metricsErr := readList(files, metricsFile, decodeKnownKeys[measure])
	if metricsErr == nil && len(operations) > 0 {
		_, metricsErr = hookMetrics.after(h.name, measures)
	}
	if readAnswer != nil {
		err = readAnswer(files)
	}
	if err := errors.Join(patchErr, metricsErr, err); err != nil {
		return err
	}
	if err := s.patcher.apply(ctx, operations); err != nil {
		return err
	}
	return hookMetrics.record(h.name, measures)
}

// readList reads a file of entries, and checks each.
func readList[T interface{ check() error }](files runFiles, file runFile, decode func([]byte) (T, error)) ([]T, error) {
	data, err := files.read(file)
	if err != nil {
		return nil, err
	}
	documents, err := splitDocuments(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	entries := make([]T, len(documents))
	for i, document := range documents {
		if entries[i], err = decode(document); err == nil {
			err = entries[i].check()
		}
		if err != nil {
			return nil, fmt.Errorf("%s, entry %d: %w", file, i+1, err)
		}
	}
	return entries, nil
}

func decodeStrictly[T any](document []byte) (entry T, err error) {
	var value any
	if err := utiljson.Unmarshal(document, &value); err != nil {
		return entry, err
	}
	return adapt.Decode[T](value)
}

// decodeKnownKeys passes over the others, and takes keys in any case, as shell-operator does.
func decodeKnownKeys[T any](document []byte) (entry T, err error) {
	err = json.Unmarshal(document, &entry)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s must be %s", cmp.Or(mismatch.Field, "it"), adapt.Shape(mismatch.Type))
	}
	return entry, err
}

// splitDocuments reads JSON values that follow one another, or else YAML documents.
func splitDocuments(data []byte) (documents [][]byte, err error) {
	if data, err = adapt.DecodeText(data); err != nil {
		return nil, err
	}
	for values := json.NewDecoder(bytes.NewReader(data)); ; {
		var value json.RawMessage
		switch err := values.Decode(&value); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return yamlfile.Documents(data)
		}
		documents = append(documents, value)
	}
}

// readAnswer reads the one document of a response file.
func readAnswer[T any](files runFiles, file runFile) (answer T, err error) {
	data, err := files.read(file)
	if err != nil {
		return answer, err
	}
	documents, err := splitDocuments(data)
	if err == nil && len(documents) != 1 {
		err = fmt.Errorf("the hook wrote %d answers: write one", len(documents))
	}
	if err == nil {
		answer, err = decodeKnownKeys[T](documents[0])
	}
	if err != nil {
		return answer, fmt.Errorf("%s: %w", file, err)
	}
	return answer, nil
}
