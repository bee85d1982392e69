// Run is the subject operator as a program, which prints each call.
package main

import (
	"fmt"

	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/released/subject"
)

func main() {
	op := runtime.New(subject.Name)
	subject.Register(op, func(call subject.Call) { fmt.Println(call.Handler, call.Object, call.IdempotencyKey) })
	op.Main()
}
