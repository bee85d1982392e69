package jq

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
	"time"

	"github.com/itchyny/gojq"
)

const workerVariable = "GOPF_JQ_WORKER"

// How a worker ends in the middle of a filter.
const (
	exitCrash  = 2 // the Go runtime's code, when the stack or the heap cannot grow
	exitMemory = 3
	exitTime   = 4
)

type request struct {
	Filter    string
	Input     json.RawMessage
	TimeLimit time.Duration
}

type response struct {
	Result json.RawMessage
	Error  string
}

func init() {
	if os.Getenv(workerVariable) != "" {
		serve()
		os.Exit(0)
	}
}

// serve answers requests until stdin ends, as it does when the operator has.
func serve() {
	signal.Ignore(os.Interrupt, syscall.SIGTERM) // the operator needs us through its grace period
	runtime.GOMAXPROCS(2)                        // one is for the guard
	debug.SetMaxStack(maxMemory / 4)
	debug.SetMemoryLimit(maxMemory / 2) // so that garbage does not set the guard off
	compiled := map[string]*gojq.Code{}
	for requests, responses := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout); ; {
		var r request
		if requests.Decode(&r) != nil {
			return
		}
		done := make(chan struct{})
		go guard(done, r.TimeLimit)
		result, err := evaluate(compiled, r)
		close(done)
		answer := response{Result: result}
		if err != nil {
			answer.Error = fmt.Sprintf("the filter failed: %.500s", err)
		}
		if responses.Encode(answer) != nil {
			return
		}
	}
}

// guard ends the process if a limit is passed before done is closed.
func guard(done <-chan struct{}, timeLimit time.Duration) {
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	for began := time.Now(); ; {
		select {
		case <-done:
			return
		case <-time.After(2 * time.Millisecond):
		}
		if metrics.Read(heap); heap[0].Value.Uint64() > maxMemory {
			os.Exit(exitMemory)
		}
		if time.Since(began) > timeLimit {
			os.Exit(exitTime)
		}
	}
}

func evaluate(compiled map[string]*gojq.Code, r request) (result json.RawMessage, err error) {
	code := compiled[r.Filter]
	if code == nil {
		if code, err = compile(r.Filter); err != nil {
			return nil, err
		}
		if len(compiled) >= 256 { // patches bring filters without end
			clear(compiled)
		}
		compiled[r.Filter] = code
	}
	var input any
	decoder := json.NewDecoder(bytes.NewReader(r.Input))
	decoder.UseNumber()
	if err := decoder.Decode(&input); err != nil {
		return nil, err
	}
	var outputs []any
	for values := code.Run(input); ; {
		value, more := values.Next()
		err, failed := value.(error)
		if halt, halted := errors.AsType[*gojq.HaltError](err); !more || halted && halt.Value() == nil {
			break
		}
		if failed {
			return nil, err
		}
		outputs = append(outputs, value)
	}
	switch len(outputs) {
	case 0:
		result, err = gojq.Marshal(nil)
	case 1:
		result, err = gojq.Marshal(outputs[0])
	default:
		result, err = gojq.Marshal(outputs)
	}
	if len(result) > maxResult {
		return nil, fmt.Errorf("its result is larger than the limit of %d MiB", maxResult>>20)
	}
	return result, err
}
