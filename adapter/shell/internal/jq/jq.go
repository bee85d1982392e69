// Package jq runs jq filters within limits of time and memory.
//
// One gojq instruction can allocate gigabytes or run for years, and nothing inside
// a Go process can stop it. So filters run in a worker: a second copy of this
// program, which the package's init function takes over before main starts.
package jq

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/itchyny/gojq"
)

const (
	maxTime   = 5 * time.Second
	maxMemory = 256 << 20
	maxResult = 8 << 20
	// startTime is what a worker may take on top of maxTime before it counts as stuck.
	startTime = time.Minute
)

var errWorkerEnded = errors.New("the jq worker ended")

// Check says why a filter cannot run.
func Check(filter string) error {
	_, err := compile(filter)
	return err
}

func compile(filter string) (*gojq.Code, error) {
	query, err := gojq.Parse(filter)
	if err != nil {
		return nil, err
	}
	return gojq.Compile(query)
}

// Runner runs one filter at a time. The zero value is ready, and starts its worker when needed.
type Runner struct {
	// timeLimit, unless zero, replaces maxTime.
	timeLimit time.Duration

	mu        sync.Mutex
	worker    *exec.Cmd
	requests  *json.Encoder
	responses *json.Decoder
}

// Run returns null if the filter has no output, the value if it has one, and an
// array if it has several. Equal results are equal bytes.
func (r *Runner) Run(ctx context.Context, filter string, input json.RawMessage) (json.RawMessage, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	wasIdle := r.worker != nil
	result, err := r.ask(ctx, filter, input)
	// Someone may have killed the worker while it waited, which is no fault of the filter.
	if wasIdle && errors.Is(err, errWorkerEnded) && ctx.Err() == nil {
		return r.ask(ctx, filter, input)
	}
	return result, err
}

func (r *Runner) ask(ctx context.Context, filter string, input json.RawMessage) (json.RawMessage, error) {
	if r.worker == nil {
		if err := r.start(); err != nil {
			return nil, fmt.Errorf("start the jq worker: %w", err)
		}
	}
	limit := cmp.Or(r.timeLimit, maxTime)
	ctx, cancel := context.WithTimeout(ctx, limit+startTime)
	defer cancel()
	process := r.worker.Process
	spare := context.AfterFunc(ctx, func() { _ = process.Kill() })
	var answer response
	err := r.requests.Encode(request{filter, input, limit})
	if err == nil {
		err = r.responses.Decode(&answer)
	}
	if spared := spare(); err != nil || !spared {
		switch r.stop() {
		case exitTime:
			return nil, fmt.Errorf("the filter ran for longer than the limit of %s", limit)
		case exitMemory, exitCrash:
			return nil, fmt.Errorf("the filter needs more than the limit of %d MiB", maxMemory>>20)
		}
		return nil, fmt.Errorf("%w: %w", errWorkerEnded, errors.Join(ctx.Err(), err))
	}
	if answer.Error != "" {
		return nil, errors.New(answer.Error)
	}
	return answer.Result, nil
}

// Close ends the worker.
func (r *Runner) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.worker != nil {
		r.stop()
	}
}

func (r *Runner) start() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	worker := exec.Command(self)
	worker.Env = append(os.Environ(), workerVariable+"=1")
	stdin, inErr := worker.StdinPipe()
	stdout, outErr := worker.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return err
	}
	if err := worker.Start(); err != nil {
		return err
	}
	r.worker, r.requests, r.responses = worker, json.NewEncoder(stdin), json.NewDecoder(stdout)
	return nil
}

func (r *Runner) stop() (exitCode int) {
	worker := r.worker
	r.worker = nil
	_ = worker.Process.Kill() // it may have ended by itself
	_ = worker.Wait()         // the exit code tells more
	return worker.ProcessState.ExitCode()
}
