ETCDLAB := bin/etcdlab
LINT_VERSION := v2.15.0
LINT := bin/golangci-lint-$(LINT_VERSION)
VERSION ?= $(shell git describe --tags --always --dirty)

# Only the race detector needs cgo. With one setting for all the rest, etcd is compiled twice and no more.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 go test -race,go test)
export CGO_ENABLED := 0

.PHONY: build help test test-all lint reproduce regress mutants figures dist image

build: ## Build bin/etcdlab
	go build -o $(ETCDLAB) ./cmd/etcdlab

help:
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-10s %s\n", $$1, $$2 }' Makefile

# Go starts packages in the order given, so those that take longest come first.
PACKAGES := ./cmd/... ./scenarios/check/trap ./locks ./session ./internal/client/stocktest ./...

# Most tests wait for a TTL, so many more run at once than there are cores. "make lint" runs go vet.
# etcd itself runs from the plain build, since the race detector would slow it tenfold.
test: build ## Run the quick tests, on real etcd and with the race detector if there is a C compiler
	LABTEST_PLAIN="$(CURDIR)/$(ETCDLAB)" $(RACE) -short -vet=off -p 6 -parallel 10 $(PACKAGES)

# With CI=true, a test that lacks its tool fails instead of being skipped.
test-all: export CI := true
test-all: export ETCDLAB_TEST_ETCD ?= $(CURDIR)/bin/older/usr/bin/etcd
test-all: examples/node_modules ## Run the slow tests, and install what they need (Debian or Ubuntu, and micromamba)
	.ci/install quick browser mpirun
	$(MAKE) -k test-platforms test-long test-versions test-image test-workers-mpirun test-workers-namespaces test-workers-fifty test-workers-kubernetes test-search test-patroni

PYTHON_FILES = $(shell git ls-files '*.py')
lint: $(LINT) examples/node_modules ## Run golangci-lint with go vet, and flake8, mypy and the JavaScript linter
	$(LINT) run
	cd scripts/image && ../../$(LINT) run
	flake8 --max-line-length 150 $(PYTHON_FILES)
	mypy --strict --ignore-missing-imports --cache-dir bin/mypy $(PYTHON_FILES)
	npm run --silent --prefix examples lint

examples/node_modules: examples/package-lock.json
	npm ci --prefix examples --ignore-scripts --no-audit --no-fund

$(LINT):
	GOBIN="$(CURDIR)/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv bin/golangci-lint $@

# The Markdown is written even when the run finds something. Without sync, etcd's writes could wait behind those of the build.
reproduce: build ## Repeat the article's experiments, and print its figures beside ours
	@sync && mkdir -p results/local && rm -f results/local/reproduce.*
	@$(ETCDLAB) reproduce --out results/local/reproduce.json; status=$$?; \
	$(ETCDLAB) report results/local/reproduce.json --format markdown > results/local/reproduce.md; \
	exit $$status

regress: build ## Compare with the baseline; BASE=<commit> measures that too, and gates speed
	scripts/regress.sh "$(BASE)"

MUTANTS ?= testdata
mutants: ## Score the search on locks with one mistake each; MUTANTS=<folder> takes another batch
	go test ./scenarios/check/mutants -run TestScore -v -parallel 2 -timeout 2h -score -corpus $(MUTANTS)

figures: $(OF) ## Measure the figures that OF=<set> names again; without OF, list the sets
	@$(if $(OF),:,echo "OF is one or more of: $(FIGURES)")

dist: ## Build the archives of a release
	scripts/dist.sh "$(VERSION)"

IMAGE ?= localhost/etcdlab:dev
ARCH ?= $(shell go env GOARCH)
IMAGE_FILE := $(CURDIR)/bin/etcdlab-image.tar
image: ## Build an OCI image; PUSH=1 pushes it to IMAGE (docs/many-hosts.md)
	CGO_ENABLED=0 GOOS=linux GOARCH=$(ARCH) go build -trimpath -ldflags "-s -w -X main.version=$(VERSION)" -o bin/linux/etcdlab ./cmd/etcdlab
	go -C scripts/image run . -binary "$(CURDIR)/bin/linux/etcdlab" -arch $(ARCH) -tag $(IMAGE) -out "$(IMAGE_FILE)" $(if $(PUSH),-push)

include scripts/slow-tests.mk scripts/figures.mk
