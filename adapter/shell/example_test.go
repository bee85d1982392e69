package shell_test

import (
	"context"
	"log"

	"github.com/gopf-dev/gopf/adapter/shell"
	"github.com/gopf-dev/gopf/runtime"
)

func ExampleRegister() {
	op := runtime.New("hooks.example.com")
	if err := shell.Register(context.Background(), op, "/hooks", shell.Options{}); err != nil {
		log.Fatal(err)
	}
	op.Main()
}
