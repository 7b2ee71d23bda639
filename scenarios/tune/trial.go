package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/scenarios/benchfailover"
)

// healthyLeaders is how many go through etcd's election, each at another point of its cycle of renewals.
const healthyLeaders = 4

// candidateCase has one leader crash, one resign, and one stall, all at once.
func (s *ttlSearch) candidateCase(crash benchfailover.Script) runner.Case {
	resign := crash
	resign.Name, resign.Fault = "-resign", benchfailover.Resign
	c := crash.Case(report.Params{"election": crash.Subject.Name, "ttl": crash.TTL.String(), "survive": s.survive.String()}, s.target.Conditions, nil)
	c.Limit, c.Processes, c.Connections = c.Limit+s.survive, c.Processes+4*crash.Subject.Cost(), 3*c.Connections
	c.Run = func(ctx context.Context, t *runner.Trial) error {
		var crashed, resigned benchfailover.Record
		deposed, tolerance := math.NaN(), math.NaN()
		parts, ctx := errgroup.WithContext(ctx)
		parts.Go(func() (err error) { crashed, err = crash.Run(ctx, t); return err })
		parts.Go(func() (err error) { resigned, err = resign.Run(ctx, t); return err })
		parts.Go(func() (err error) { deposed, err = stallBriefly(ctx, t, crash, s.survive); return ifRenewing(err) })
		if s.strikesEtcd {
			parts.Go(func() (err error) { tolerance, err = measureTolerance(ctx, t, crash); return ifRenewing(err) })
		}
		if err := parts.Wait(); err != nil {
			judgeLeaders(t, crashed, resigned)
			return err
		}
		crashed.Measure(t, runner.Lower("failover", report.Seconds).Gated().PortableIf(true))
		resigned.Measure(t, runner.Lower("handover", report.Seconds))
		t.Measure(runner.Lower("failover_bound", report.Seconds), failoverBound(crash.TTL, crashed.Vacancy(), resigned.Vacancy()).Seconds())
		if !math.IsNaN(deposed) {
			t.Measure(runner.Lower("deposed", report.Count), deposed)
		}
		if !math.IsNaN(tolerance) {
			t.Measure(runner.Higher("tolerance", report.Seconds), tolerance)
		}
		judgeLeaders(t, resigned, crashed)
		return nil
	}
	return c
}

// judgeLeaders also takes the records of scripts that failed, since two leaders that were seen still count.
func judgeLeaders(t *runner.Trial, records ...benchfailover.Record) {
	for _, record := range records {
		t.Check(bench.SingleLeader, report.Held, history.OneAtATime(record.Tenures))
	}
}

// failoverBound assumes the worst luck, whatever the trial had: a whole TTL left, and a whole wait
// for etcd's scan. Deleting the key and telling the successor then takes as long as after a resignation.
func failoverBound(ttl, seen, handover time.Duration) time.Duration {
	return max(seen, ttl+runner.ExpiryScan+handover) + boundMargin
}

// ifRenewing drops the error of a stall that could not be timed. The crash's record has a note on that.
func ifRenewing(err error) error {
	if errors.Is(err, bench.ErrNoRenewal) {
		return nil
	}
	return err
}

// healthyLeader leads an election of its own, and keeps the times at which its lease was renewed.
type healthyLeader struct {
	*subject.Client
	hold *subject.Hold

	mu       sync.Mutex
	renewals []clock.Instant
}

func lead(ctx context.Context, t *runner.Trial, like benchfailover.Script, name string, options subject.Options) (l *healthyLeader, err error) {
	l = new(healthyLeader)
	options.TTL, options.Backoff = like.TTL, subject.DefaultBackoff
	options.Hook = func(m wire.Message) error {
		if _, renewed := m.Renewed(); renewed {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.renewals = append(l.renewals, clock.Now())
		}
		return nil
	}
	if l.Client, err = like.Subject.Open(ctx, t.Sandbox, options); err == nil {
		l.hold, err = l.Acquire(ctx, t.Prefix+name)
	}
	return l, err
}

// around returns the last renewal before a moment and the first one after it, each 0 if there is
// none, and the longest time for which the leader went without one before it.
func (l *healthyLeader) around(moment clock.Instant) (before, after clock.Instant, cycle time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, at := range l.renewals {
		if at > moment {
			return before, at, cycle
		}
		before, cycle = at, max(cycle, at.Sub(max(before, l.hold.Since)))
	}
	return before, 0, cycle
}

// stallBriefly stalls a leader's link at a random moment, and returns 1 if that deposed it. A stall
// that falls between two renewals has not missed: that luck is part of the odds.
func stallBriefly(ctx context.Context, t *runner.Trial, like benchfailover.Script, stall time.Duration) (deposed float64, _ error) {
	l, err := lead(ctx, t, like, "stall", subject.Options{Linked: true})
	if err == nil {
		err = bench.AtRandom.Await(ctx, t, l.Client, like.TTL)
	}
	if err != nil {
		return math.NaN(), err
	}
	struck := clock.Now()
	l.Link.Stall()
	err = await.Sleep(ctx, stall)
	l.Link.Resume()
	// The first acknowledgement may be one that the stall had held up, so it takes two. A leader that
	// is not told of a loss shows it by its silence.
	for resumed := clock.Now(); err == nil && l.hold.Err() == nil && clock.Now().Sub(resumed) < 2*like.TTL; err = await.Sleep(ctx, 10*time.Millisecond) {
		if _, first, _ := l.around(resumed); first != 0 {
			if _, second, _ := l.around(first); second != 0 && l.hold.Err() == nil {
				return 0, nil
			}
		}
	}
	return 1, cmp.Or(err, t.StalledBetween(struck.Add(-like.TTL), clock.Now()))
}

// measureTolerance returns the seconds for which a leader can do without etcd, if that begins just as
// its next renewal is due. One that is not told of a loss is given its TTL, as etcd would.
func measureTolerance(ctx context.Context, t *runner.Trial, like benchfailover.Script) (float64, error) {
	l, err := lead(ctx, t, like, "cut-off", subject.Options{Linked: true})
	if err == nil {
		err = await.Sleep(ctx, like.TTL/2) // One late answer must not make the cycle look shorter than it is.
	}
	if err == nil {
		err = bench.AtRenewal.Await(ctx, t, l.Client, like.TTL)
	}
	if err == nil {
		err = await.Sleep(ctx, like.TTL/6) // A renewal that was seen on the wire counts only once the leader has confirmed it.
	}
	if err != nil {
		return math.NaN(), err
	}
	l.Link.Stall()
	told, stop := context.WithTimeout(l.hold.Context(), like.TTL)
	defer stop()
	_, _ = await.Receive(ctx, told.Done())
	now := clock.Now()
	if like.Subject.Can(subject.Polled) { // Its loss is seen a few answers late.
		now, _ = l.hold.LastHeld()
	}
	renewed, _, cycle := l.around(now)
	// A stall of etcd would make the cycle look longer than it is.
	return max(min(now.Sub(renewed), like.TTL)-cycle, 0).Seconds(), cmp.Or(context.Cause(ctx), t.StalledBetween(l.hold.Since, now))
}

// withEtcdCase measures both ends of the window on one election of etcd's: how long the successor of
// a dead leader waits, and whether healthy leaders stay.
func (s *ttlSearch) withEtcdCase(script benchfailover.Script) runner.Case {
	script.Fault = benchfailover.CrashWithEtcd
	c := benchfailover.Case(script, s.target.Conditions)
	c.Limit, c.Processes, c.Connections = c.Limit+script.TTL, c.Processes+healthyLeaders*script.Subject.Cost(), 3*c.Connections
	c.Run = func(ctx context.Context, t *runner.Trial) error {
		first, err := t.Lab.Leader(ctx)
		if err != nil {
			return err
		}
		var healthy []*healthyLeader
		followers, script := t.Lab.Followers(first), script
		script.Bystanders = func(ctx context.Context) (err error) {
			healthy, err = leadInTurn(ctx, t, script, followers)
			return err
		}
		elections := watchForLeader(ctx, followers)
		record, err := script.Run(ctx, t)
		if judgeLeaders(t, record); err != nil {
			return err
		}
		elected, err := await.Receive(ctx, elections)
		if err != nil {
			return err
		}
		s.measureWithEtcd(t, script.TTL, record, elected, healthy)
		return nil
	}
	return c
}

// leadInTurn starts the healthy leaders, spread over one cycle of renewals.
func leadInTurn(ctx context.Context, t *runner.Trial, like benchfailover.Script, followers []*lab.Member) (_ []*healthyLeader, err error) {
	healthy := make([]*healthyLeader, healthyLeaders)
	for i := range healthy {
		var options subject.Options
		if !like.Subject.Can(subject.Endpoints) {
			options.Via = []string{followers[i%len(followers)].Endpoint} // It cannot move to another member.
		}
		if healthy[i], err = lead(ctx, t, like, fmt.Sprint("healthy-", i), options); err == nil {
			err = await.Sleep(ctx, like.TTL/3/healthyLeaders)
		}
		if err != nil {
			return nil, err
		}
	}
	return healthy, nil
}

// watchForLeader yields the moment at which one of the members is first seen to lead. Each is asked
// by itself, since Lab.Leader would wait for the dead one too.
func watchForLeader(ctx context.Context, members []*lab.Member) <-chan clock.Instant {
	elected := make(chan clock.Instant, len(members))
	for _, m := range members {
		go func() {
			for len(elected) == 0 && await.Sleep(ctx, 50*time.Millisecond) == nil {
				if m.Status(ctx).State == lab.Leading {
					elected <- clock.Now()
					return
				}
			}
		}()
	}
	return elected
}

func (s *ttlSearch) measureWithEtcd(t *runner.Trial, ttl time.Duration, record benchfailover.Record, elected clock.Instant, healthy []*healthyLeader) {
	election := elected.Sub(record.Struck)
	// This too assumes the worst luck, both in etcd's election and in its scan.
	afterElection := max(record.Vacancy()-election, ttl+s.target.Conditions.Election()+runner.ExpiryScan)
	record.Measure(t, runner.Lower("failover", report.Seconds).Gated().PortableIf(true).WithSlack(50*time.Millisecond))
	t.Measure(runner.Lower("failover_bound", report.Seconds), (max(election, s.longestElection()) + afterElection + boundMargin).Seconds())
	t.Measure(runner.Lower("etcd_election", report.Seconds), election.Seconds())
	t.Fact("successor", "c0→"+record.Successor().Who)

	lost, lag := 0, time.Duration(0)
	for _, l := range healthy {
		_, _, cycle := l.around(record.Struck)
		// By now a whole TTL has passed since the election, so a lease that was not renewed has expired.
		if before, after, _ := l.around(elected); after == 0 || l.hold.Err() != nil {
			lost++
		} else {
			lag = max(lag, after.Sub(max(elected, before.Add(cycle))))
		}
	}
	t.Measure(runner.Lower("renewal_lag", report.Seconds), lag.Seconds())
	t.Measure(runner.Lower("sessions_lost", report.Count), float64(lost))
	t.Measure(runner.Lower("sessions", report.Count), healthyLeaders)
}
