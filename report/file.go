// Package report defines the result file and draws it. It knows no scenario by name: a file
// carries its own layout, so it can be redrawn without the code that measured it.
package report

import "time"

// Schema is the version of the result file that this package writes.
const Schema = 1

// File is everything that one run found.
type File struct {
	Schema  int      `json:"schema"`
	Env     Env      `json:"env"`
	Results []Result `json:"results"`
	// Sections lay the results out. A scenario that has none gets a plain table of everything.
	Sections []Section `json:"sections,omitempty"`
	Claims   []Claim   `json:"claims,omitempty"`
	// Stopped says why the run ended before all of its cases had finished.
	Stopped string `json:"stopped,omitempty"`
}

// Env says where a run was measured. It holds no host name, address, path or secret.
type Env struct {
	Etcd    string `json:"etcd"`
	Members int    `json:"members"`
	// Machine tells two machines apart: "linux/amd64, 2 x AMD EPYC, 5f1c09ab".
	Machine string `json:"machine"`
	Seed    int64  `json:"seed"`
	// Cluster is set when etcdlab did not start etcd itself. It tells two such clusters apart,
	// since their hardware is not Machine's.
	Cluster string `json:"cluster,omitempty"`
	TLS     bool   `json:"tls,omitempty"`
	// Auth is what clients proved themselves with: "password", "certificate" or nothing.
	Auth string `json:"auth,omitempty"`
	// Conditions are the delays and timers that the run asked for. Those left alone are not listed.
	Conditions []Condition `json:"conditions,omitempty"`
	Started    time.Time   `json:"started,omitzero"`
}

// Condition is one way in which the lab imitated production. Its values are in seconds.
type Condition struct {
	// Name is rtt, peer_rtt, fsync, heartbeat or election_timeout.
	Name  string  `json:"name"`
	Asked float64 `json:"asked"`
	// Measured is zero if the condition was not measured.
	Measured float64 `json:"measured,omitempty"`
}

// Claim is a published statement, held against this run's figures.
type Claim struct {
	Statement string `json:"statement"`
	Published string `json:"published"`
	Measured  string `json:"measured"`
	// Verdict is Held when the claim was reproduced, and Violated when our figures differ.
	Verdict Verdict `json:"verdict"`
	// Caveat says why the claim may differ without anything being wrong, such as hardware.
	// Only claims without one decide the outcome of the run.
	Caveat string `json:"caveat,omitempty"`
}

// Outcome is what a run or a comparison amounts to. Graver outcomes are greater.
type Outcome int

// The outcomes.
const (
	AsExpected Outcome = iota
	Inconclusive
	Finding
)

// Outcome judges the whole file. A finding stands even when other cases could not be measured.
func (f File) Outcome() Outcome {
	outcome := AsExpected
	if f.Stopped != "" || len(f.Results) == 0 {
		outcome = Inconclusive
	}
	for _, result := range f.Results {
		outcome = max(outcome, result.Outcome())
	}
	for _, claim := range f.Claims {
		if claim.Caveat == "" {
			outcome = max(outcome, Check{Expected: Held, Observed: claim.Verdict}.Outcome())
		}
	}
	return outcome
}
