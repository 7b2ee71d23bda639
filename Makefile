ETCDLAB := bin/etcdlab
LINT_VERSION := v2.15.0
LINT := bin/golangci-lint-$(LINT_VERSION)

VERSION ?= $(shell git describe --tags --always --dirty)

.PHONY: build test lint reproduce reference regress baseline bench cluster-faults dist wrappers

build:
	CGO_ENABLED=0 go build -o $(ETCDLAB) ./cmd/etcdlab

# Most tests wait for a TTL, so more of them run at once than there are cores.
# The race detector needs a C compiler on Linux; without one the tests run plain.
test:
	go test $(if $(filter 1,$(shell go env CGO_ENABLED)),-race) -parallel 6 ./...

lint: $(LINT)
	$(LINT) run

$(LINT):
	GOBIN="$(CURDIR)/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv bin/golangci-lint $@

# The Markdown is written even when the run finds something.
reproduce: build
	@mkdir -p results/local && rm -f results/local/reproduce.*
	@$(ETCDLAB) reproduce --out results/local/reproduce.json; status=$$?; \
	$(ETCDLAB) report results/local/reproduce.json --format markdown > results/local/reproduce.md; \
	exit $$status

# Renews the committed reference run. Use an idle machine.
reference: reproduce
	cp results/local/reproduce.json results/local/reproduce.md results/
	go run ./scripts/chart results/reproduce.json failover docs/failover.svg

# BASE=<git ref> measures that commit too, so that speed is gated. See docs/ci.md.
regress: build
	scripts/regress.sh "$(BASE)"

# Renews what regress compares with.
baseline: build
	rm -rf results/baseline
	scripts/suite.sh speed results/baseline
	scripts/suite.sh faults results/baseline

# Renews the figures of docs/cluster-faults.md, in about 15 minutes. Use an idle machine.
cluster-faults: build
	@mkdir -p results
	$(ETCDLAB) bench raft --fault kill,freeze,isolate,move,kill-follower,freeze-follower,join --ttl 2s,5s,10s --trials 5 --out results/raft.json
	$(ETCDLAB) bench failover --fault pause,cut-off --out results/two-leaders.json
	$(ETCDLAB) tune --under 5s --members 3 --out results/tune.json

# Holds our locks against their speed targets. Takes about five minutes; use an idle machine.
bench: build
	@mkdir -p results/local/bench
	@go run ./scripts/targets $(ETCDLAB) results/local/bench

dist:
	scripts/dist.sh "$(VERSION)"
