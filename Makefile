GOLANGCI_LINT ?= golangci-lint

.PHONY: quick test test-postgres repeat lint demo soak bench

# CONTRIBUTING.md explains the tiers and their build tags.

# Compilers and servers spend much of their time collecting garbage. The race detector
# would have each process linger for a second, and makes post-quantum handshakes slow.
TEST_ENV = GOGC=400 GOMEMLIMIT=4GiB GORACE=atexit_sleep_ms=0 GODEBUG=tlsmlkem=0

# Packages that use the bed, and examples, need a server throughout. With no binaries
# to be found, any other test that starts one fails.
QUICK = -tags quick,basic
quick:
	@$(TEST_ENV) KUBEBUILDER_ASSETS=/no-server-in-make-quick go test $(QUICK) -vet=off $$( \
		go list $(QUICK) -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}} {{.TestImports}} {{.XTestImports}}{{end}}' ./... | \
		grep -v -e 'test/internal/bed[] ]' -e '/examples/.*/operatortest[] ]' | cut -d ' ' -f 1)

# The tests mostly wait for an API server, so many can run on few cores. The slowest
# packages go first, so that no core waits at the end. One test builds a module
# outside the checkout from the module cache alone.
RACE_IF_ALL = $(if $(ALL),-race)
PACKAGES ?= ./test/watch ./test/process ./test/adapters ./test/core ./test/... ./runtime/... ./examples/... ./...
AT_ONCE ?= 3
test:
	go mod download
	$(TEST_ENV) go run $(RACE_IF_ALL) ./hack/pool \
		go test $(or $(RACE_IF_ALL),-tags basic) -timeout 15m -p $(AT_ONCE) -parallel 8 $(PACKAGES)
	$(if $(and $(ALL),$(filter file,$(origin PACKAGES))),$(MAKE) test-postgres)

# This example is a module of its own.
test-postgres:
	$(TEST_ENV) go -C examples/postgres test $(RACE_IF_ALL) -timeout 10m -parallel 8 .

RUNS ?= 20
RACE ?= -race
repeat:
	go mod download
	$(TEST_ENV) go run $(RACE) ./hack/pool .ci/repeat $(RUNS) $(RACE)

# With both modules in a workspace, their dependencies are analysed once.
lint:
	dir=$$(mktemp -d) && trap 'rm -rf "$$dir"' EXIT && export GOWORK="$$dir/go.work" && \
		go work init "$(CURDIR)" "$(CURDIR)/examples/postgres" && \
		"$(GOLANGCI_LINT)" run ./... ./examples/postgres

demo:
	go run ./hack/demo

# "make test" includes a short form of this.
SEED ?= 1
soak:
	go test -count 1 -timeout 30m -v ./test/soak -soak.seed $(SEED) \
		-soak.objects 1000 -soak.rounds 5 -soak.changes 2000 -soak.kills 8 -soak.settle 4m

# Over an hour on two cores. BENCH takes flags: "--quick" is about 9 minutes.
bench:
	go run ./bench $(BENCH)
