GOLANGCI_LINT ?= golangci-lint

.PHONY: bench test repeat lint demo soak

# The tests mostly wait for an API server, so many can run on few cores.
# test/watch goes first, since it works on one core for longest.
# Compilers and servers spend much of their time collecting garbage, and the race
# detector would have each process linger for a second.
# One test builds a module outside the checkout from the module cache alone.
TEST_ENV = GOGC=400 GOMEMLIMIT=4GiB GORACE=atexit_sleep_ms=0
test:
	go mod download
	$(TEST_ENV) go test -race -timeout 10m -parallel 16 ./test/watch ./...

RUNS ?= 20
RACE ?= -race
repeat:
	go mod download
	$(TEST_ENV) .ci/repeat $(RUNS) $(RACE)

lint:
	"$(GOLANGCI_LINT)" run ./...

demo:
	go run ./hack/demo

# "make test" includes a short form of this.
SEED ?= 1
soak:
	go test -count 1 -timeout 30m -v ./test/soak -soak.seed $(SEED) \
		-soak.objects 1000 -soak.rounds 5 -soak.changes 2000 -soak.kills 8 -soak.settle 4m

# About 40 minutes on two cores. BENCH takes flags, such as "--runs 1".
bench:
	go run ./bench $(BENCH)
