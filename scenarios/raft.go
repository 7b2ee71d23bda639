package scenarios

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/option"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/report"
)

var raftBench = Bench{
	Name:    "raft",
	Summary: "Break etcd itself under load, and see what writes, sessions and locks go through",
	Example: "etcdlab bench raft --fault kill,freeze,isolate --ttl 2s,5s",
	Trials:  3,
	Members: 3,
	New:     func() runner.Experiment { return newRaft() },
}

const (
	// maxRaftTTL bounds the record: a trial lasts a few TTLs, and keeps every request.
	maxRaftTTL  = 2 * time.Minute
	searchLimit = 20 * time.Second
)

type raftScenario struct {
	faults []clusterFaultName
	ttls   []time.Duration
	// Tests break these two, to see the checks fail.
	ours        subjectName
	loadOptions []lab.Option
}

func newRaft() *raftScenario {
	return &raftScenario{faults: []clusterFaultName{"kill"}, ttls: []time.Duration{5 * time.Second}, ours: "queue"}
}

func (s *raftScenario) Flags(flags *pflag.FlagSet) {
	var names []clusterFaultName
	for _, fault := range clusterFaults {
		names = append(names, fault.name)
	}
	flags.Var(option.OneOf(names...).List(&s.faults), "fault",
		"kill, freeze, isolate or move etcd's leader; kill-follower, freeze-follower; join a member")
	ttlFlag(flags, &s.ttls)
}

func (s *raftScenario) Study(_ context.Context, setup runner.Setup) (runner.Study, error) {
	plan, err := s.Plan(setup.Trials)
	return runner.Study{Plans: []runner.Plan{plan}}, err
}

func (s *raftScenario) Plan(trials int) (runner.Plan, error) {
	if slices.Max(s.ttls) > maxRaftTTL {
		return runner.Plan{}, fmt.Errorf("each fault lasts a whole TTL; use a --ttl of at most %v", maxRaftTTL)
	}
	plan := runner.Plan{Section: raftSection, Trials: trials, SideBySide: true, Answer: concludeRaft}
	for _, name := range s.faults {
		for _, ttl := range s.ttls {
			plan.Cases = append(plan.Cases, runner.Case{
				Params: report.Params{"fault": string(name), "ttl": ttl.String()},
				TTL:    ttl, Limit: 4*ttl + 90*time.Second, Processes: 1, OwnCluster: name.find().harm().own(),
				Run: func(ctx context.Context, t *runner.Trial) error {
					d, err := s.drill(ctx, t, name.find(), ttl)
					if err != nil {
						return err
					}
					d.judge(t)
					return d.measure(t)
				},
			})
		}
	}
	return plan, nil
}

func (d *drill) measure(t *runner.Trial) error {
	from, to, ok := d.traffic.Outage(d.struck)
	reigns := d.reigns()
	if !ok || len(reigns) == 0 {
		return errors.New("no write was acknowledged after the fault")
	}
	outage := runner.Lower("write_outage", report.Seconds).Gated().PortableIf(d.fault.unseats && d.fault.heal != nil)
	outage.Slack = loadBeat.Seconds()
	t.Measure(outage, to.Sub(from).Seconds())
	t.Measure(runner.Lower("new_terms", report.Count), float64(reigns[len(reigns)-1].Term-reigns[0].Term))
	t.Fact("leaders", d.leaders())
	if d.caughtUp != 0 {
		t.Measure(runner.Lower("catch_up", report.Seconds), d.caughtUp.Sub(d.healed).Seconds())
	}
	t.Measure(runner.Lower("dead_holder_overstay", report.Seconds), d.deadGone.Sub(d.deadDue).Seconds())

	count := func(name string, n int) { t.Measure(runner.Lower(name, report.Count), float64(n)) }
	count("sessions", bystandersEach)
	for side, fates := range map[string]history.Fates{"": d.ours, "stock_": d.stock} {
		count(side+"sessions_lost", fates.Count(history.Fate.Lost))
		count(side+"told_lost", fates.Count(func(f history.Fate) bool { return f.Told != 0 }))
		count(side+"key_deleted", fates.Count(func(f history.Fate) bool { return f.Deleted != 0 }))
		count(side+"rival_entered", fates.Count(func(f history.Fate) bool { return f.RivalEntered != 0 }))
		count(side+"two_holders", fates.Count(func(f history.Fate) bool { return f.Overlapped }))
		count(side+"leases_revoked", fates.Count(history.Fate.Revoked))
	}
	count("lost_updates", lostUpdates(d.fenced))
	count("lost_updates_unfenced", lostUpdates(d.unfenced))
	t.Draw(d.timeline())
	return nil
}

func lostUpdates(counters []history.Accesses) (lost int) {
	for _, accesses := range counters {
		lost += int(accesses.LostUpdates())
	}
	return lost
}

func (d *drill) judge(t *runner.Trial) {
	t.Check(runner.Property{Name: "no_lost_write"}, report.Held, d.traffic.NoLostWrite(d.stored))
	t.Check(runner.Property{Name: "linearizable"}, report.Held, d.traffic.Linearizable(searchLimit))
	kept := runner.Property{Name: "leases_kept"}
	if d.fault.revokes {
		kept.Why = "This is etcd's doing: its old leader woke, found the leases expired by its own stale records, and revoked them."
		kept.Remedy = "No client can foresee it, so have the resource check fencing tokens."
	}
	t.Check(kept, runner.HeldUnless(d.fault.revokes), slices.Concat(d.ours, d.stock).LeasesKept())
	exclusion, etcdsDoing := d.ours.MutualExclusion()
	t.Check(runner.Property{Name: "mutual_exclusion"}, runner.HeldUnless(d.fault.revokes && etcdsDoing), exclusion)

	updates := history.Held("none of %d fenced counters lost an update", len(d.fenced))
	for _, accesses := range d.fenced {
		if judgement := accesses.NoLostUpdate(); judgement.Verdict != report.Held && updates.Verdict != report.Violated {
			updates = judgement
		}
	}
	t.Check(runner.Property{Name: "no_lost_update"}, report.Held, updates)
}

var raftSection = report.Section{
	Scenario: "raft",
	Title:    "etcd itself fails",
	About: "Each trial has a cluster of its own under a steady load, and healthy holders of our queue lock and of stock's " +
		"mutex, each with a rival waiting. A member stays killed, frozen or isolated for the TTL and 2 s. " +
		"The overstay is how long the lock of a holder that died with the fault outlived its TTL.",
	Params: []string{"fault", "ttl", runner.MembersParam},
	Tables: []report.Table{
		{Columns: []report.Column{
			{Heading: "trials", Metric: "write_outage", Stat: report.Trials},
			{Heading: "write outage", Metric: "write_outage"},
			{Heading: "min", Metric: "write_outage", Stat: report.Min},
			{Heading: "max", Metric: "write_outage", Stat: report.Max},
			{Heading: "new terms", Metric: "new_terms", Stat: report.Sum},
			{Heading: "catch-up", Metric: "catch_up"},
			{Heading: "overstay", Metric: "dead_holder_overstay"},
		}},
		sessionsTable("Our healthy sessions", ""),
		sessionsTable("Stock's healthy sessions", "stock_"),
		{Columns: []report.Column{
			{Heading: "no lost write", Check: "no_lost_write"},
			{Heading: "linearizable", Check: "linearizable"},
			{Heading: "updates lost unfenced", Metric: "lost_updates_unfenced", Stat: report.Sum},
			{Heading: "fenced", Metric: "lost_updates", Stat: report.Sum},
		}},
	},
	Charts: []report.Chart{{Kind: report.Dots, Title: "Write outage", Of: "write_outage"}},
}

func sessionsTable(title, side string) report.Table {
	return report.Table{Title: title, Columns: []report.Column{
		{Heading: "lost", Metric: side + "sessions_lost", Stat: report.Sum},
		{Heading: "of", Metric: "sessions", Stat: report.Sum},
		{Heading: "told lost", Metric: side + "told_lost", Stat: report.Sum},
		{Heading: "key deleted", Metric: side + "key_deleted", Stat: report.Sum},
		{Heading: "rival entered", Metric: side + "rival_entered", Stat: report.Sum},
		{Heading: "two holders", Metric: side + "two_holders", Stat: report.Sum},
		{Heading: "revoked", Metric: side + "leases_revoked", Stat: report.Sum},
	}}
}

func concludeRaft(results []report.Result) string {
	sum := func(metric string) float64 { return report.Sum.Of(pool(results, metric)) }
	sentence := fmt.Sprintf("Writes waited %s and none was lost; of %.0f healthy sessions each, ours lost %.0f and stock %.0f",
		extent(report.Seconds, pool(results, "write_outage")), sum("sessions"), sum("sessions_lost"), sum("stock_sessions_lost"))
	if revoked := sum("leases_revoked") + sum("stock_leases_revoked"); revoked > 0 {
		sentence += fmt.Sprintf("; etcd's woken leader itself revoked %.0f live leases, which no client can prevent, "+
			"and %.0f updates were lost without fencing and %.0f with it", revoked, sum("lost_updates_unfenced"), sum("lost_updates"))
	}
	return sentence + "."
}
