// Package benchraft strikes etcd itself under a steady load, while healthy clients hold locks and others
// wait for them, and records what became of the writes, the sessions and the locks.
package benchraft

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/fault"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

// HoldersEach is how many holders each of the two locks has. Together they exceed the 16 leases that
// etcd revokes at a time, as those of a real cluster do.
const HoldersEach = 12

// trialWeight lets four trials run at once. Each takes about a third of a core, for its fifty clients and its load.
const trialWeight = runner.MaxProcesses / 4

// Script is one outage.
type Script struct {
	Fault       *Fault
	TTL         time.Duration
	Ours, Stock subject.Subject
	// LoadOptions adjust the clients of the load. Tests break those, to see the checks fail.
	LoadOptions []lab.Option
}

// Record is what happened in an outage.
type Record struct {
	fault.Incident
	Traffic history.Traffic
	// Stored has, by member, the values of the writes that it had afterwards.
	Stored      map[string]map[int64]bool
	Ours, Stock Side

	fault        string
	began, ended clock.Instant
	members      []string
	sightings    []sighting
	// A holder was killed just before the fault. Its lease was due to expire, and later its key went.
	deadDue, deadGone clock.Instant
}

// Side is the holders of one of the locks, and the counters that they and their rivals worked on.
type Side struct {
	history.Holders
	Fenced, Unfenced []history.Accesses
}

// Overstay is how long the lock of the holder that died with the fault outlived its TTL.
func (r *Record) Overstay() time.Duration { return r.deadGone.Sub(r.deadDue) }

// Case returns a case that has what the script needs, and that passes each trial's record to judge.
func (s Script) Case(params report.Params, target lab.Config, judge func(*runner.Trial, *Record) error) runner.Case {
	return runner.Case{
		Params: params, TTL: s.TTL, Limit: s.limit(target), Processes: trialWeight, Connections: 6 * HoldersEach,
		OwnCluster: func(config *lab.Config) error {
			*config = s.Fault.Needs.Apply(*config)
			return runner.Redundant(config)
		},
		Run: func(ctx context.Context, t *runner.Trial) error {
			record, err := s.run(ctx, t)
			if err == nil {
				return judge(t, record)
			}
			if record != nil { // What the clients saw stands, though the trial gives no figures.
				judgeOutage(t, s.Fault, record)
			}
			return err
		},
	}
}

// limit allows for a rolling restart, in which each member can take etcd's request timeout to stop, and again to start.
func (s Script) limit(target lab.Config) time.Duration {
	return 5*s.TTL + target.Conditions.Scale(time.Minute+time.Duration(target.Members)*20*time.Second)
}

func (s Script) run(ctx context.Context, t *runner.Trial) (*Record, error) {
	r := &Record{began: clock.Now()}
	stopPolling := r.pollMembers(ctx, t.Lab)
	defer stopPolling()
	writes, err := startTraffic(ctx, t, s.LoadOptions...)
	if err != nil {
		return nil, err
	}
	defer writes.stop()
	stopWatching := t.WatchStalls(writes.clients[0])
	gone, err := watchDeletions(ctx, t)
	if err != nil {
		return nil, err
	}
	dead, err := s.Ours.Open(ctx, t.Sandbox, subject.Options{Params: subject.Params{TTL: s.TTL}, Victim: true})
	if err != nil {
		return nil, err
	}
	if _, err := dead.Acquire(ctx, lockPrefix(t)+"dead"); err != nil {
		return nil, err
	}
	holders, err := s.startHolders(ctx, t, gone)
	if err != nil {
		return nil, err
	}
	beforeFault := max(runner.SettleTime, r.began.Add(s.Fault.Needs.Uptime).Sub(clock.Now()))
	if err := await.Sleep(ctx, beforeFault+time.Duration(t.Spread()*float64(s.TTL/2))); err != nil {
		return nil, err
	}

	renewal, err := await.Receive(ctx, dead.Renewals)
	if err != nil {
		return nil, err
	}
	if _, err := fault.Kill.Inject(ctx, dead.Process); err != nil {
		return nil, err
	}
	if holders.side().Count(func(h history.Holder) bool { return h.Told != 0 }) > 0 {
		return nil, errors.New("a session was lost before the fault; the machine is too busy for this TTL")
	}
	stopWatching()
	incident, err := s.Fault.inflict(ctx, t, s.TTL)
	if err != nil {
		return nil, err
	}
	err = s.awaitSettled(ctx, t, incident, func() bool { return gone.of(dead.Lease()) != 0 && holders.side().Count(unsettled) == 0 })
	if err != nil {
		return nil, err
	}

	writes.stop()
	stopPolling()
	r.Incident, r.fault, r.ended, r.Traffic = *incident, incident.Member.Name+" "+s.Fault.Verb, clock.Now(), writes.ops
	r.Ours, r.Stock = holders[:HoldersEach].side(), holders[HoldersEach:].side()
	for _, m := range t.Lab.Members() {
		r.members = append(r.members, m.Name)
	}
	select {
	case renewal = <-dead.Renewals: // This one was on its way when the holder died.
	default:
	}
	r.deadDue, r.deadGone = renewal.Sent.Add(s.TTL), gone.of(dead.Lease())
	stored, err := writes.stored(ctx, t)
	switch {
	case gone.broken() != nil:
		return nil, gone.broken()
	case err != nil:
		return r, err
	}
	switch r.Stored = stored; {
	case r.deadGone == 0:
		return r, errors.New("the dead holder's key never went")
	case !slices.ContainsFunc(r.sightings, func(s sighting) bool { return s.State == lab.Leading }):
		return r, errors.New("no member was seen to lead")
	}
	return r, nil
}

// unsettled reports whether a holder's lease has yet to expire, or its rival to enter.
func unsettled(h history.Holder) bool {
	return h.Lost() && (h.Told == 0 || h.Deleted == 0 || h.RivalEntered == 0)
}

// awaitSettled waits until all is settled, or has had ample time to. A holder that has stopped renewing
// may not know it yet, so a fault that did not last for a TTL is followed by one.
func (s Script) awaitSettled(ctx context.Context, t *runner.Trial, incident *fault.Incident, settled func() bool) error {
	if s.Fault.WholeCluster {
		if err := await.Sleep(ctx, incident.Recovered.Add(s.TTL).Sub(clock.Now())); err != nil {
			return err
		}
	}
	for deadline := clock.Now().Add(2*s.TTL + t.Lab.Config().Conditions.Scale(4*time.Second)); clock.Now() < deadline; {
		done := settled()
		if err := await.Sleep(ctx, 2*workTime); err != nil || done { // A rival that has just entered gets to write.
			return err
		}
	}
	return nil
}
