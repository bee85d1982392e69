GOLANGCI_LINT ?= golangci-lint

.PHONY: test lint demo

# The tests mostly wait for an API server, so many can run on few cores.
test:
	go test -race -timeout 10m -parallel 16 ./...

lint:
	"$(GOLANGCI_LINT)" run ./...

demo:
	go run ./internal/demo
