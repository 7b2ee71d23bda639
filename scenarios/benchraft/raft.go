package benchraft

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/bench/option"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

// Command is "etcdlab bench raft".
var Command = bench.Command{
	Name:    "raft",
	Summary: "Break etcd itself under load, and see what writes, sessions and locks go through",
	Example: "etcdlab bench raft --fault kill,freeze,isolate --ttl 2s,5s",
	Trials:  3,
	Members: 3,
	New:     func(c subject.Catalogue) runner.Experiment { return newRaft(c) },
}

const (
	// maxRaftTTL bounds the record: a trial lasts a few TTLs, and keeps every request.
	maxRaftTTL  = 2 * time.Minute
	searchLimit = 20 * time.Second
)

type experiment struct {
	script Script
	faults []*Fault
	ttls   bench.TTLs
}

func newRaft(catalogue subject.Catalogue) *experiment {
	return &experiment{
		script: Script{Ours: catalogue.Named("queue"), Stock: catalogue.Named("mutex")},
		faults: Faults[:1], ttls: bench.DefaultTTLs(5 * time.Second),
	}
}

func (e *experiment) Flags(flags *pflag.FlagSet) {
	flags.Var(option.OneOf(Faults...).List(&e.faults), "fault",
		"strike etcd's leader with kill, freeze, isolate, stall-disk or move; a follower with kill-follower or freeze-follower; "+
			"or the cluster with join, rolling-restart or restart-all")
	e.ttls.Bind(flags)
}

func (e *experiment) Study(ctx context.Context, setup runner.Setup) (runner.Study, error) {
	if len(setup.Target.Endpoints) > 0 {
		return runner.Study{}, lab.ErrNotOurs
	}
	ttls, err := e.ttls.Resolve(ctx, setup)
	if err != nil {
		return runner.Study{}, err
	}
	if slices.Max(ttls) > maxRaftTTL {
		return runner.Study{}, fmt.Errorf("each fault lasts a whole TTL; use a --ttl of at most %v", maxRaftTTL)
	}
	plan := runner.Plan{Section: raftSection, Trials: setup.Trials, SideBySide: true, Answer: answerRaft}
	for _, fault := range e.faults {
		for _, ttl := range ttls {
			script := e.script
			script.Fault, script.TTL = fault, ttl
			params := report.Params{"fault": fault.String(), "ttl": ttl.String()}
			plan.Cases = append(plan.Cases, script.Case(params, setup.Target, func(t *runner.Trial, record *Record) error {
				judgeOutage(t, fault, record)
				return measureOutage(t, fault, record)
			}))
		}
	}
	return runner.Study{Plans: []runner.Plan{plan}}, nil
}

func measureOutage(t *runner.Trial, fault *Fault, r *Record) error {
	from, to, ok := r.Traffic.Outage(r.Struck)
	if !ok {
		return errors.New("no write was acknowledged after the fault")
	}
	t.Measure(runner.Lower("write_outage", report.Seconds).Gated().PortableIf(fault.LosesLeader()).WithSlack(Period), to.Sub(from).Seconds())
	if r.Recovered != 0 {
		t.Measure(runner.Lower("catch_up", report.Seconds), r.Recovered.Sub(r.Healed).Seconds())
	}
	t.Measure(runner.Lower("dead_holder_overstay", report.Seconds), r.Overstay().Seconds())
	t.Fact("leaders", r.Leaders())
	t.Draw(r.Timeline())

	count := func(name string, n int) { t.Measure(runner.Lower(name, report.Count), float64(n)) }
	count("new_terms", r.NewTerms())
	count("sessions", HoldersEach)
	for prefix, side := range map[string]Side{"": r.Ours, "stock_": r.Stock} {
		count(prefix+"sessions_lost", side.Count(history.Holder.Lost))
		count(prefix+"told_lost", side.Count(func(h history.Holder) bool { return h.Told != 0 }))
		count(prefix+"key_deleted", side.Count(func(h history.Holder) bool { return h.Deleted != 0 }))
		count(prefix+"rival_entered", side.Count(func(h history.Holder) bool { return h.RivalEntered != 0 }))
		count(prefix+"two_holders", side.Count(func(h history.Holder) bool { return h.Overlapped }))
		count(prefix+"leases_revoked", side.Count(history.Holder.Revoked))
	}
	count("lost_updates", lostUpdates(slices.Concat(r.Ours.Fenced, r.Stock.Fenced)))
	count("lost_updates_unfenced", lostUpdates(slices.Concat(r.Ours.Unfenced, r.Stock.Unfenced)))
	return nil
}

func lostUpdates(counters []history.Accesses) (lost int) {
	for _, accesses := range counters {
		lost += int(accesses.LostUpdates())
	}
	return lost
}

func judgeOutage(t *runner.Trial, fault *Fault, r *Record) {
	const etcdsBug = "Try the latest release of etcd, and report it to etcd's maintainers if it fails there too."
	const fence = "No client can foresee a revocation, so have the resource check fencing tokens."
	if r.Stored != nil { // The writes of a trial that broke may not have been read back.
		t.Check(runner.Property{
			Name: "no_lost_write", Severity: report.Safety, Impact: "A write that etcd acknowledged is missing from a member.",
			Why: "A member lost or skipped part of its log.", Remedy: etcdsBug,
		}, report.Held, r.Traffic.NoLostWrite(r.Stored))
	}
	t.Check(runner.Property{
		Name: "linearizable", Severity: report.Safety, Impact: "A client reads a value that had already been overwritten, such as a lock's old holder.",
		Why: "A member answered from its own copy without asking the leader.", Remedy: etcdsBug,
	}, report.Held, r.Traffic.Linearizable(searchLimit))
	t.Check(runner.Property{
		Name: "leases_kept", Severity: report.Availability, Impact: "A healthy holder loses its lock without warning.",
		Why: "This is etcd's doing: its old leader woke, found the leases expired by its own stale records, and revoked them.", Remedy: fence,
	}, runner.HeldUnless(fault.RevokesLeases), slices.Concat(r.Ours.Holders, r.Stock.Holders).LeasesKept())

	exclusion, allRevoked := r.Ours.MutualExclusion()
	property := runner.Property{
		Name: "mutual_exclusion", Severity: report.Safety, Impact: "Two clients believe that they hold one lock.",
		Why: "The holder's session outlived its lease.", Remedy: "Have the resource check fencing tokens, and report this as a bug of etcdlab's locks.",
	}
	if allRevoked {
		property.Why, property.Remedy = "etcd revoked a lease that it had just renewed.", fence
	}
	t.Check(property, runner.HeldUnless(fault.RevokesLeases && allRevoked), exclusion)

	fenced := slices.Concat(r.Ours.Fenced, r.Stock.Fenced)
	updates := history.Held("none of %d fenced counters lost an update", len(fenced))
	for _, accesses := range fenced {
		if judgement := accesses.NoLostUpdate(); judgement.Verdict != report.Held && updates.Verdict != report.Violated {
			updates = judgement
		}
	}
	t.Check(runner.Property{
		Name: "no_lost_update", Severity: report.Safety, Impact: "A stale holder overwrites its successor's work, although the resource checks tokens.",
		Why: "The successor's token was no greater than the old holder's.", Remedy: "Use the create revision of the holder's key as the token.",
	}, report.Held, updates)
}

var raftSection = report.Section{
	Scenario: "raft",
	Title:    "etcd itself fails",
	About: "A cluster under load has healthy holders of etcdlab's queue lock and of etcd's mutex, each with a rival waiting. " +
		"A fault of one member lasts for the TTL and two election timeouts.",
	Params: []string{"fault", "ttl", runner.MembersParam},
	Tables: []report.Table{
		{Columns: []report.Column{
			{Heading: "trials", Metric: "write_outage", Stat: report.Trials},
			{Heading: "write outage", Metric: "write_outage", Explain: "No member accepted a write for this long, in the median trial."},
			{Heading: "min", Metric: "write_outage", Stat: report.Min},
			{Heading: "max", Metric: "write_outage", Stat: report.Max},
			{Heading: "queue lost", Metric: "sessions_lost", Stat: report.Sum},
			{Heading: "mutex lost", Metric: "stock_sessions_lost", Stat: report.Sum},
			{Heading: "of", Metric: "sessions", Stat: report.Sum},
			{Heading: "overstay", Metric: "dead_holder_overstay", Explain: "The lock of a holder that died with the fault outlived its TTL by this much."},
		}},
		sessionsTable("The healthy sessions of etcdlab's queue lock", ""),
		sessionsTable("The healthy sessions of etcd's mutex", "stock_"),
		{Columns: []report.Column{
			{Heading: "new terms", Metric: "new_terms", Stat: report.Sum},
			{Heading: "catch-up", Metric: "catch_up", Explain: "The member was up to date this long after the fault had ended."},
			{Heading: "no lost write", Check: "no_lost_write"},
			{Heading: "linearizable", Check: "linearizable"},
			{Heading: "updates lost unfenced", Metric: "lost_updates_unfenced", Stat: report.Sum},
			{Heading: "updates lost fenced", Metric: "lost_updates", Stat: report.Sum},
		}},
	},
	Charts: []report.Chart{{Kind: report.Dots, Title: "Write outage", Of: "write_outage"}},
}

func sessionsTable(title, side string) report.Table {
	return report.Table{Title: title, Columns: []report.Column{
		{Heading: "lost", Metric: side + "sessions_lost", Stat: report.Sum, Explain: "These holders were told of a loss, had their key deleted, or saw their rival enter."},
		{Heading: "of", Metric: "sessions", Stat: report.Sum},
		{Heading: "told lost", Metric: side + "told_lost", Stat: report.Sum},
		{Heading: "key deleted", Metric: side + "key_deleted", Stat: report.Sum},
		{Heading: "rival entered", Metric: side + "rival_entered", Stat: report.Sum},
		{Heading: "two holders", Metric: side + "two_holders", Stat: report.Sum, Explain: "The rival entered before the holder was told."},
		{Heading: "revoked", Metric: side + "leases_revoked", Stat: report.Sum, Explain: "etcd ended the lease well before the time that it had promised."},
	}}
}

func answerRaft(results []report.Result) string {
	sum := func(metric string) float64 { return report.Sum.Of(bench.Pool(results, metric)) }
	answer := fmt.Sprintf("Writes waited %s, and none was lost. Of %.0f healthy sessions each, etcdlab's queue lock lost %.0f and etcd's mutex lost %.0f.",
		bench.Extent(report.Seconds, bench.Pool(results, "write_outage")), sum("sessions"), sum("sessions_lost"), sum("stock_sessions_lost"))
	if revoked := sum("leases_revoked") + sum("stock_leases_revoked"); revoked > 0 {
		answer += fmt.Sprintf(" etcd's old leader revoked %.0f live leases when it woke, which no client can prevent, "+
			"and %.0f updates were lost without fencing and %.0f with it.", revoked, sum("lost_updates_unfenced"), sum("lost_updates"))
	}
	return answer
}
