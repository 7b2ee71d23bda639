package benchfailover

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/bench/option"
	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/load"
	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

// expiriesPerSecond is the most leases that etcd expires. It takes the oldest first.
const expiriesPerSecond = 1000

// expiryTime is about how long etcd takes to work through a backlog. It revokes 16 leases at a time.
func expiryTime(backlog int, conditions lab.Conditions) time.Duration {
	return time.Duration(backlog) * max(time.Second/expiriesPerSecond, conditions.Commit()/16)
}

// abandonLeases grants the backlog, so that all of it expires within one second. It returns one TTL
// before that, so a lease that is renewed for the last time from then on expires behind the backlog.
func (s Script) abandonLeases(ctx context.Context, t *runner.Trial, record *Record) error {
	client, err := t.Connect()
	if err != nil {
		return err
	}
	grant := func(leases int, ttl func() time.Duration) (load.Result, error) {
		const threads = 100
		return load.Pace{Threads: threads}.Run(ctx, func(ctx context.Context, a *load.Arrival) error {
			if a.Index*threads+a.Thread >= leases {
				return load.ErrDone
			}
			_, err := client.Grant(ctx, int64(ttl()/time.Second))
			return err
		})
	}
	// A few leases that outlast the trial show how long the rest will take to grant.
	outlasting := s.Limit(t.Lab.Config().Conditions)
	sample, err := grant(min(s.Backlog, 1000), func() time.Duration { return outlasting })
	if err != nil {
		return err
	}
	ready := time.Now().Add(time.Second + time.Duration(2*float64(s.Backlog)/sample.Rate()*float64(time.Second)))
	if _, err := grant(s.Backlog, func() time.Duration { return s.TTL + max(time.Until(ready), 0) }); err != nil {
		return fmt.Errorf("granting the backlog: %w", err)
	}
	if time.Since(ready) > time.Second {
		record.Notes = append(record.Notes, "Granting the backlog took longer than planned, so some of it had expired early and the time may be too short.")
	}
	return await.Sleep(ctx, time.Until(ready))
}

const maxBacklog = 200_000

// CheckBacklog refuses a backlog on somebody's cluster.
func CheckBacklog(backlog int, setup runner.Setup) error {
	if backlog > 0 && len(setup.Target.Endpoints) > 0 {
		return errors.New("a --backlog would keep everybody's leases from expiring, so it needs an etcd that etcdlab starts; leave out --endpoints")
	}
	return nil
}

// BacklogFlag adds --backlog.
func BacklogFlag(flags *pflag.FlagSet, into *int) {
	flags.Var(option.Between(0, maxBacklog).One(into), "backlog",
		"let this many abandoned leases expire just before the holder's, as when a whole rack dies (not with --endpoints)")
}

// WhyBlocked blames a backlog, if there was one.
func WhyBlocked(results []report.Result) string {
	for _, result := range results {
		if backlog := result.Params["backlog"]; backlog != "" {
			return " etcd first had to expire " + words.Plural(backlog, "abandoned lease") + ", and it expires at most 1,000 a second."
		}
	}
	return ""
}
