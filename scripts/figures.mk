# Each of these renews committed figures, or measures those of the manual again. Use an idle machine.
# Most take 5 to 15 minutes, and docs/results.md says which figures come from which.
FIGURES := reference baseline bench cluster-faults safety scale zones twin libraries
.PHONY: $(FIGURES)

# Renews the committed reference run.
reference: reproduce
	cp results/local/reproduce.json results/local/reproduce.md results/
	go run ./scripts/chart results/reproduce.json failover docs/failover.svg

# Renews what regress compares with.
baseline: build
	rm -rf results/baseline
	scripts/suite.sh speed results/baseline
	scripts/suite.sh faults results/baseline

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
zones: build
	$(ETCDLAB) bench locks --lock cas,queue,mutex --trials 6 --out results/laptop-locks.json
	$(ETCDLAB) bench locks --lock cas,queue,mutex --trials 3 $(ZONES) --out results/zones-locks.json
	$(ETCDLAB) bench failover --ttl 5s --fault crash,resign --trials 10 $(ZONES) --out results/zones-failover.json
	$(ETCDLAB) bench raft --fault kill --ttl 5s --trials 4 $(ZONES) --out results/zones-raft.json
	$(ETCDLAB) check --subject cas,queue,rw,election,discovery $(ZONES) --out results/zones-check.json

# Holds the twins that probe suggests against their originals. It takes about two minutes.
twin: build
	go run ./scripts/twin $(ETCDLAB)

# Renews the table of docs/your-lock.md, which says what must be installed.
libraries: build examples/node_modules
	go build -o bin/drivers/ ./examples/drivers/...
	scripts/libraries.py
