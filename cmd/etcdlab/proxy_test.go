package main

import (
	"strings"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

// briefRuns has a short form of each measuring command that takes --endpoints.
var briefRuns = []string{
	"probe",
	"bench kv --op put,get --threads 2 --duration 200ms",
	"bench locks --threads 2 --iterations 2",
	"bench watch --watchers 2",
	"bench discovery --instances 2 --watchers 1 --ttl 5",
	"bench crash --lock queue --ttl 5",
	"bench fencing --lock queue --ttl 3 --pause 5s",
	"bench failover --ttl 5 --fault crash",
	"check --subject queue --traps crash",
	"tune --under 4s",
}

// runEach runs the commands one after another, since they share a cluster.
func runEach(t *testing.T, target ...string) {
	for _, command := range briefRuns {
		t.Run(command, func(t *testing.T) {
			p, want := start(t, append(strings.Fields(command+" --trials 1"), target...)...), exitOK
			// On a busy machine no TTL may fit the budget, and finding that out is a measurement too.
			if _ = p.Wait(); strings.HasPrefix(command, "tune") && strings.Contains(p.stderr.String(), "a failover can take") {
				want = exitFinding
			}
			p.expect(want)
		})
	}
}

func TestEveryCommandMeasuresThroughAProxy(t *testing.T) {
	skipIfShort(t, "takes a minute")
	t.Parallel()
	runEach(t, "--endpoints", must.Get(labtest.Start(t, 1).StartProxy(labtest.Context(t))))
}

func TestEveryCommandMeasuresWithShortLivedTokens(t *testing.T) {
	skipIfShort(t, "takes a minute")
	t.Parallel()
	// On a busy machine, a login at the usual cost takes long enough to count as a stall of etcd.
	l := labtest.Open(t, lab.Config{Passwords: true, BcryptCost: 4, TokenTTL: 3 * time.Second})
	runEach(t, "--endpoints", l.Endpoints()[0], "--user", l.Config().Auth.Username, "--password", l.Config().Auth.Password)
}
