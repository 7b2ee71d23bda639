// Package probe measures a running cluster gently, and derives the flags for a local twin of it.
package probe

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/report"
)

// finestDelay is the step of the suggested delays. A link's own cost is about that much.
const finestDelay = 100 * time.Microsecond

// Study estimates a cluster's delays from a few hundred small requests. It then sends the same
// requests to a cluster on this machine, and suggests the differences as the flags for a twin.
func Study(_ context.Context, setup runner.Setup) (runner.Study, error) {
	plan := Plan(setup.Trials)
	plan.Answer = answerProbe
	return runner.Study{Interpret: suggestTwin, Plans: []runner.Plan{plan}}, nil
}

// Plan measures the delays and timers of the cluster.
func Plan(trials int) runner.Plan {
	return runner.Plan{
		Section: Section, Trials: trials,
		Notice: fmt.Sprintf("about %d small requests, one at a time", probeRequests),
		Cases:  []runner.Case{{Params: report.Params{}, Limit: 3 * time.Minute, Run: probeTrial}},
	}
}

func probeTrial(ctx context.Context, t *runner.Trial) error {
	shortest, err := t.Lab.ShortestTTL(ctx)
	if err != nil {
		return err
	}
	theirs, err := estimateDelays(ctx, t.Lab, t.Sandbox, t.Rand)
	if err != nil {
		return err
	}
	members := twinSize(theirs.members)
	ours, err := estimateLocalDelays(ctx, t, members)
	if err != nil {
		return fmt.Errorf("measuring an etcd on this machine, for comparison: %w", err)
	}
	measure := func(name string, d time.Duration) { t.Measure(runner.Lower(name, report.Seconds), d.Seconds()) }
	measure("rtt", theirs.rtt)
	measure("peer_rtt", theirs.peerRTT)
	measure("fsync", theirs.fsync)
	measure("commit", theirs.commit)
	measure("shortest_ttl", shortest)
	measure("twin_rtt", max(theirs.rtt-ours.rtt, 0))
	measure("twin_peer_rtt", max(theirs.peerRTT-ours.peerRTT, 0))
	measure("twin_fsync", max(theirs.fsync-ours.fsync, 0))
	t.Measure(runner.Lower("twin_members", report.Count), float64(members))

	if theirs.members != members {
		t.Note(fmt.Sprintf("The cluster has %d members, but a twin can have only 1, 3 or 5.", theirs.members))
	}
	for _, doubt := range theirs.doubts {
		t.Note(doubt)
	}
	return nil
}

func estimateLocalDelays(ctx context.Context, t *runner.Trial, members int) (delays, error) {
	local, err := lab.Open(ctx, lab.Config{Members: members})
	if err != nil {
		return delays{}, err
	}
	sandbox := local.NewSandbox(ctx)
	estimate, err := estimateDelays(ctx, local, sandbox, t.Rand)
	return estimate, errors.Join(err, sandbox.Close(), local.Close())
}

func twinSize(members int) int {
	switch {
	case members <= 1:
		return 1
	case members <= 3:
		return 3
	default:
		return 5
	}
}

// Section lays out what Plan measures.
var Section = report.Section{
	Scenario: "probe",
	Title:    "The cluster's delays",
	About: "Serializable reads, linearizable reads and puts were sent one at a time, and their times compared. " +
		"A client cannot see the heartbeat interval, or how the cluster behaves under load. " +
		"It sees the election timeout only through the shortest TTL, to within 0.7 s.",
	Params: []string{runner.MembersParam},
	Tables: []report.Table{{Columns: []report.Column{
		{Heading: "round trip", Metric: "rtt"},
		{Heading: "peers' round trip", Metric: "peer_rtt", Explain: "This is from the leader to a majority and back."},
		{Heading: "fsync", Metric: "fsync", Explain: "A write takes this much longer than a linearizable read."},
		{Heading: "median put", Metric: "commit"},
		{Heading: "shortest TTL", Metric: "shortest_ttl"},
	}}},
}

func probed(result report.Result, metric string) time.Duration {
	return time.Duration(report.Median.Of(result.Metrics[metric].Samples) * float64(time.Second))
}

func answerProbe(results []report.Result) string {
	above, most := electionTimeouts(results[0])
	return fmt.Sprintf("A write takes %s. The election timeout is above %v and at most %v. "+
		"The flags on the last line give an etcd on this machine similar delays, and the longest of those timeouts.",
		report.Seconds.Format(probed(results[0], "commit").Seconds()), above, most)
}

// electionTimeouts returns the range of those that give the cluster's shortest TTL.
func electionTimeouts(result report.Result) (above, most time.Duration) {
	// The shortest TTL is one and a half timeouts, counted in whole heartbeats and rounded up to seconds.
	longestFor := func(ttl time.Duration) time.Duration {
		return (ttl * 2 / 3).Round(lab.Conditions{}.HeartbeatInterval())
	}
	shortest := probed(result, "shortest_ttl")
	return longestFor(shortest - time.Second), min(longestFor(shortest), lab.MaxElectionTimeout)
}

// suggestTwin ends the report with the flags that imitate the cluster.
func suggestTwin(file *report.File) {
	if len(file.Results) == 0 || len(file.Results[0].Metrics) == 0 {
		return
	}
	file.Sections[0].Command = strings.Join(TwinFlags(file.Results[0], 1), " ")
}

// TwinFlags imitate a probed cluster, with at least so many members.
func TwinFlags(result report.Result, members int) []string {
	flags := []string{"--members", strconv.Itoa(max(members, int(report.Max.Of(result.Metrics["twin_members"].Samples))))}
	for _, delay := range [][2]string{{"--rtt", "twin_rtt"}, {"--peer-rtt", "twin_peer_rtt"}, {"--fsync", "twin_fsync"}} {
		if d := probed(result, delay[1]).Round(finestDelay); d > 0 {
			flags = append(flags, delay[0], fmt.Sprintf("%gms", float64(d)/float64(time.Millisecond)))
		}
	}
	// The longest timeout is the cautious one: it gives the slowest failovers, and the longest outages to outlast.
	_, election := electionTimeouts(result)
	return append(flags, "--election-timeout", election.String())
}
