ETCDLAB := bin/etcdlab
LINT_VERSION := v2.15.0
LINT := bin/golangci-lint-$(LINT_VERSION)

VERSION ?= $(shell git describe --tags --always --dirty)

.PHONY: build test test-long test-versions lint reproduce reference regress baseline bench cluster-faults safety scale dist libraries

build:
	CGO_ENABLED=0 go build -o $(ETCDLAB) ./cmd/etcdlab

# Most tests wait for a TTL, so more of them run at once than there are cores.
# The race detector needs a C compiler on Linux; without one the tests run plain.
# etcd itself runs from the plain build, since the race detector would slow it tenfold.
test: build
	LABTEST_PLAIN="$(CURDIR)/$(ETCDLAB)" go test $(if $(filter 1,$(shell go env CGO_ENABLED)),-race) -short -parallel 6 ./...

# Also runs the tests that take long or start many processes. The race detector would starve those, and so would another package's tests.
test-long:
	go test -timeout 40m -p 1 -parallel 4 ./...

# Runs the libraries' tests on real servers of these versions of etcd, with simple tokens and with JWTs.
ETCD_VERSIONS ?= 3.4 3.5.4 3.5 3.6 3.7
LIBRARIES ?= ./session ./locks/... ./election ./discovery ./internal/client/...
test-versions: $(ETCD_VERSIONS:%=bin/etcd-%)
	for server in $^; do echo "$$server"; ETCDLAB_TEST_SERVER="$(CURDIR)/$$server" go test -count 1 -p 2 $(LIBRARIES) || exit; done

bin/etcd-%:
	scripts/etcd.sh $*

# The examples and scripts in other languages are linted too. flake8 and mypy come from the system.
PYTHON_FILES = $(shell git ls-files '*.py')
lint: $(LINT) examples/node_modules
	$(LINT) run
	flake8 --max-line-length 150 $(PYTHON_FILES)
	mypy --strict --ignore-missing-imports --cache-dir bin/mypy $(PYTHON_FILES)
	npm run --silent --prefix examples lint

examples/node_modules: examples/package-lock.json
	npm ci --prefix examples --ignore-scripts --no-audit --no-fund

$(LINT):
	GOBIN="$(CURDIR)/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv bin/golangci-lint $@

# The Markdown is written even when the run finds something. Without sync, etcd's writes could wait behind those of the build.
reproduce: build
	@sync && mkdir -p results/local && rm -f results/local/reproduce.*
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

dist:
	scripts/dist.sh "$(VERSION)"

# The rest renew the figures of docs/results.md. Each takes 5 to 15 minutes, on an idle machine.

# Measures our libraries against their targets of cost and speed. RUNS=results/bench renews the committed runs.
# PARTS chooses among cost, fresh, one-name, gap, crowd, recipes (elections and discovery) and overhead.
RUNS ?= results/local/bench
bench: build
	@mkdir -p $(RUNS)
	@go run ./scripts/targets $(ETCDLAB) $(RUNS) $(PARTS)

cluster-faults: build
	$(ETCDLAB) bench raft --fault kill,freeze,isolate,stall-disk,restart-all --ttl 5s --trials 4 --out results/raft.json
	$(ETCDLAB) bench failover --fault pause,cut-off --out results/two-leaders.json
	$(ETCDLAB) tune --under 10s --members 3 --out results/tune.json

safety: build
	$(ETCDLAB) check --out results/check.json

scale: build
	$(ETCDLAB) bench failover --ttl 30s --fault crash --out results/long-ttl.json
	$(ETCDLAB) bench locks --lock rw --reads 0.9 --trials 6 --out results/rw.json
	$(ETCDLAB) bench discovery --instances 20,1000 --watchers 100 --ttl 5s --out results/discovery.json
	$(ETCDLAB) bench watch --watchers 1,100,10000 --out results/watch.json

ZONES := --members 3 --rtt 1ms --peer-rtt 2ms --fsync 4ms --election-timeout 2500ms
.PHONY: zones
zones: build
	$(ETCDLAB) bench locks --lock cas,queue,mutex --trials 6 --out results/laptop-locks.json
	$(ETCDLAB) bench locks --lock cas,queue,mutex --trials 3 $(ZONES) --out results/zones-locks.json
	$(ETCDLAB) bench failover --ttl 5s --fault crash,resign --trials 10 $(ZONES) --out results/zones-failover.json
	$(ETCDLAB) bench raft --fault kill --ttl 5s --trials 4 $(ZONES) --out results/zones-raft.json
	$(ETCDLAB) check --subject cas,queue,handoff,rw,election,discovery $(ZONES) --out results/zones-check.json

# Holds the twins that probe suggests against their originals. It takes about two minutes.
.PHONY: twin
twin: build
	go run ./scripts/twin $(ETCDLAB)

# Renews the table of docs/your-lock.md, which says what must be installed.
libraries: build examples/node_modules
	go build -o bin/drivers/ ./examples/drivers/...
	scripts/libraries.py

# Builds an OCI image, without a container engine. PUSH=1 also pushes it to IMAGE. See docs/many-hosts.md.
IMAGE ?= localhost/etcdlab:dev
ARCH ?= $(shell go env GOARCH)
IMAGE_FILE := $(CURDIR)/bin/etcdlab-image.tar
.PHONY: image
image:
	CGO_ENABLED=0 GOOS=linux GOARCH=$(ARCH) go build -trimpath -ldflags "-s -w -X main.version=$(VERSION)" -o bin/linux/etcdlab ./cmd/etcdlab
	go -C scripts/image run . -binary "$(CURDIR)/bin/linux/etcdlab" -arch $(ARCH) -tag $(IMAGE) -out "$(IMAGE_FILE)" $(if $(PUSH),-push)

# These test --workers on real parts, on Linux. Those that make namespaces need root.
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo -E)
TEST_WORKERS = ETCDLAB_TEST_WORKERS=$(@:test-workers-%=%) go test -count 1 ./cmd/etcdlab
.PHONY: test-image test-workers-kubernetes test-workers-mpirun test-workers-namespaces test-workers-fifty

test-image: $(LINT)
	cd scripts/image && go mod tidy -diff && ../../$(LINT) run && go test .

test-workers-kubernetes: image bin/kubernetes
	ETCDLAB_TEST_KUBERNETES="$(CURDIR)/bin/kubernetes/bin" ETCDLAB_TEST_IMAGE="$(IMAGE_FILE)" $(TEST_WORKERS) -exec "$(AS_ROOT) env" -run OnKubernetes

bin/kubernetes:
	micromamba create -qy -p "$(CURDIR)/$@" --override-channels -c conda-forge kubernetes-server=1.34 kubernetes-client=1.34

test-workers-mpirun:
	command -v mpirun || { $(AS_ROOT) apt-get update -q && $(AS_ROOT) env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends openmpi-bin; }
	$(TEST_WORKERS) -run Mpirun

test-workers-namespaces:
	$(TEST_WORKERS) -exec "$(AS_ROOT) env" -run OtherNamesAndClocks

test-workers-fifty:
	$(TEST_WORKERS) -run FiftyWorkers

# Scores the search: each mutant is searched until it fails. MUTANTS names a folder with another batch.
.PHONY: mutants
MUTANTS ?= testdata
mutants:
	go test ./scenarios/check/mutants -run TestScore -v -parallel 2 -timeout 2h -score -corpus $(MUTANTS)
