// Package schematool has the gopf tool fill in a schema's defaults and validate objects.
// The API server's code for both links CEL and k8s.io/apiserver, which no operator may.
package schematool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

// Command is the tool's subcommand. It reads a Request in JSON, writes a Reply, and repeats.
const Command = "apply-schema"

// Request gives a schema a name, or else applies one that has a name to an object.
type Request struct {
	Name   string                           `json:"name"`
	Schema *apiextensionsv1.JSONSchemaProps `json:"schema,omitempty"`
	Object json.RawMessage                  `json:"object,omitempty"`
}

// Reply has the object with its defaults, and what is wrong with that.
type Reply struct {
	Object json.RawMessage `json:"object,omitempty"`
	Faults []string        `json:"faults,omitempty"`
	// Error says why the request could not be answered.
	Error string `json:"error,omitempty"`
}

// Tool is one process of the tool. It is safe for concurrent use.
type Tool struct {
	cmd     *exec.Cmd
	replies *json.Decoder

	mu    sync.Mutex
	input io.WriteCloser
	// answered is closed once the last request's reply has been read.
	answered chan struct{}
}

const install = "install the one of this gopf release, as docs/commands.md says"

// Start finds the tool in PATH.
func Start(ctx context.Context) (*Tool, error) {
	t := &Tool{cmd: exec.CommandContext(ctx, "gopf", Command), answered: make(chan struct{})}
	close(t.answered)
	if t.cmd.Err != nil {
		return nil, errors.New("the gopf tool is not in PATH: " + install)
	}
	output, err := t.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if t.input, err = t.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	t.replies = json.NewDecoder(output)
	return t, t.cmd.Start()
}

// Close ends the process.
func (t *Tool) Close() {
	_ = t.input.Close()
	_ = t.cmd.Wait() // every reply has been read
}

// Define gives a schema a name.
func (t *Tool) Define(name string, schema *apiextensionsv1.JSONSchemaProps) error {
	_, err := t.ask(Request{Name: name, Schema: schema})
	return err
}

// Apply returns an object with a named schema's defaults, and the rules that it then breaks.
func (t *Tool) Apply(name string, doc jsondoc.Doc) (defaulted jsondoc.Doc, faults []string, err error) {
	reply, err := t.ask(Request{Name: name, Object: json.RawMessage(jsondoc.Text(doc))})
	return jsondoc.Parse(string(reply.Object)), reply.Faults, err
}

// ask sends before earlier requests have their replies, or the two processes would take turns for each object.
func (t *Tool) ask(request Request) (reply Reply, err error) {
	mine := make(chan struct{})
	defer close(mine)
	t.mu.Lock()
	earlier := t.answered
	t.answered, err = mine, json.NewEncoder(t.input).Encode(request)
	t.mu.Unlock()
	if <-earlier; err != nil || t.replies.Decode(&reply) != nil {
		return reply, fmt.Errorf("the gopf tool at %s does not answer %s: %s", t.cmd.Path, Command, install)
	}
	if reply.Error != "" {
		return reply, errors.New("the gopf tool: " + reply.Error)
	}
	return reply, nil
}
