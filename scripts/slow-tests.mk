# The parts of "make test-all". Each can be run alone.
.PHONY: test-platforms test-long test-versions test-search test-patroni

# Each other system means compiling etcd once more.
test-platforms:
	GOOS=darwin GOARCH=arm64 go vet ./...
	GOOS=windows go build ./session ./locks/... ./election ./discovery

# The race detector would starve the long tests. .ci/run replays the mutants.
test-long:
	go test -vet=off -timeout 30m -p 4 -parallel 6 -skip FailsWhatCaughtIt $(PACKAGES)

# Runs the libraries' tests on older servers; test-long has covered the built-in one. The tests that
# explore orders of events run on a simulated etcd, so they are left out.
ETCD_VERSIONS ?= 3.4 3.5.4 3.5 3.6
LIBRARIES ?= ./internal/client/... ./locks ./session ./election ./discovery
test-versions: $(ETCD_VERSIONS:%=test-etcd-%)

test-etcd-%: bin/etcd-%
	ETCDLAB_TEST_SERVER="$(CURDIR)/$<" go test -vet=off -count 1 -p 5 -parallel 8 -skip '^TestExplore' $(LIBRARIES)

.PRECIOUS: bin/etcd-%
bin/etcd-%:
	scripts/etcd.sh $*

test-search: build
	$(ETCDLAB) check --subject cas,queue,rw,election
	$(ETCDLAB) check --soak 20s --subject queue,rw --ttl 3s
	$(ETCDLAB) check --soak 20s --subject queue --ttl 3s --reap

test-patroni:
	.ci/install patroni
	ETCDLAB_TEST_PATRONI=1 go test -vet=off -count 1 ./cmd/etcdlab -run Patroni

# These test --workers on real parts, on Linux. Those that make namespaces need root.
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo -E)
TEST_WORKERS = ETCDLAB_TEST_WORKERS=$(@:test-workers-%=%) go test -count 1 ./cmd/etcdlab
.PHONY: test-image test-workers-kubernetes test-workers-mpirun test-workers-namespaces test-workers-fifty

test-image:
	go -C scripts/image test .

test-workers-kubernetes: image bin/kubernetes
	ETCDLAB_TEST_KUBERNETES="$(CURDIR)/bin/kubernetes/bin" ETCDLAB_TEST_IMAGE="$(IMAGE_FILE)" $(TEST_WORKERS) -exec "$(AS_ROOT) env" -run OnKubernetes

bin/kubernetes:
	micromamba create -qy -p "$(CURDIR)/$@" --override-channels -c conda-forge kubernetes-server=1.34 kubernetes-client=1.34

test-workers-mpirun:
	.ci/install mpirun
	$(TEST_WORKERS) -run Mpirun

test-workers-namespaces:
	$(TEST_WORKERS) -exec "$(AS_ROOT) env" -run OtherNamesAndClocks

test-workers-fifty:
	$(TEST_WORKERS) -run FiftyWorkers
