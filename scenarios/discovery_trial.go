package scenarios

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/report"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// watchedService is a fleet during one trial.
type watchedService struct {
	fleet
	name      string
	via       connection
	standing  []string // sorted
	onlookers []*onlooker
	judgement history.Judgement // of the latest change
}

var errDiverged = errors.New("the views did not converge")

func (s *watchedService) exercise(ctx context.Context, t *runner.Trial) error {
	if err := s.start(ctx, t); err != nil {
		return err
	}
	var appear, leave []float64
	for i := range visits {
		appeared, left, err := s.visit(ctx, fmt.Sprintf("visitor-%d", i))
		if err != nil {
			return err
		}
		appear, leave = append(appear, appeared.Seconds()), append(leave, left.Seconds())
	}
	removed, err := s.crash(ctx, t)
	if err != nil {
		return err
	}
	t.Measure(brief("appear"), report.Median.Of(appear))
	t.Measure(brief("leave"), report.Median.Of(leave))
	t.Measure(runner.Lower("crash_removal", report.Seconds).Gated().PortableIf(true), removed.Seconds())
	return nil
}

// brief is a headline time of about a commit, which a busy machine doubles.
func brief(name string) runner.Metric {
	m := runner.Lower(name, report.Seconds).Gated()
	m.Slack = 0.002
	return m
}

// start registers the standing instances, and waits until every watcher has them.
func (s *watchedService) start(ctx context.Context, t *runner.Trial) (err error) {
	if s.via, err = connect(t); err != nil {
		return err
	}
	registering, whileWell := errgroup.WithContext(ctx)
	registering.SetLimit(64)
	for i := range s.instances {
		addr := fmt.Sprintf("instance-%04d", i)
		s.standing = append(s.standing, addr)
		registering.Go(func() error {
			_, err := s.register(whileWell, s.via, listing{s.name, addr, s.ttl})
			return err
		})
	}
	if err := registering.Wait(); err != nil {
		return err
	}
	s.onlookers = make([]*onlooker, s.watchers)
	for i := range s.onlookers {
		if s.onlookers[i], err = s.look(ctx, t, s.name); err != nil {
			return err
		}
	}
	// Listing is no news: it may take a crowd of watchers a while.
	if _, err := s.spread(ctx, 0, 5*s.newsLimit, "they began"); err != nil {
		return err
	}
	return t.Settle(ctx)
}

// visit starts an instance and stops it cleanly. Each time counts from the call.
func (s *watchedService) visit(ctx context.Context, addr string) (appeared, left time.Duration, err error) {
	called := clock.Now()
	withdraw, err := s.register(ctx, s.via, listing{s.name, addr, s.ttl})
	if err != nil {
		return 0, 0, err
	}
	if appeared, err = s.spread(ctx, called, s.newsLimit, "a start", addr); err != nil {
		return 0, 0, err
	}
	called = clock.Now()
	if err := withdraw(ctx); err != nil {
		return 0, 0, err
	}
	left, err = s.spread(ctx, called, s.newsLimit, "a clean exit")
	return appeared, left, err
}

// registrant stays listed for as long as it lives.
var registrant = lab.NewRole("registrant", func(ctx context.Context, stage lab.Stage, l listing) error {
	if _, err := ourRegistry.register(ctx, newConnection(stage.Client), l); err != nil {
		return err
	}
	if err := stage.Say(lab.Cue{Name: cueListed}); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
})

const cueListed lab.CueName = "listed"

// crash kills an instance's process, at a random point of both its renewals and etcd's expiry scan.
func (s *watchedService) crash(ctx context.Context, t *runner.Trial) (time.Duration, error) {
	if err := await.Sleep(ctx, time.Duration(t.Rand.Int64N(int64(runner.ExpiryScan)))); err != nil {
		return 0, err
	}
	actor, err := registrant.Start(t.Sandbox, listing{s.name, "victim", s.ttl})
	if err != nil {
		return 0, err
	}
	if _, err := actor.Expect(ctx, cueListed); err != nil {
		return 0, err
	}
	if _, err := s.spread(ctx, 0, s.newsLimit, "a start", "victim"); err != nil {
		return 0, err
	}
	if err := randomPhase.await(ctx, t, actor.Renewals); err != nil {
		return 0, err
	}
	killed, err := actor.Kill()
	if err != nil {
		return 0, err
	}
	return s.spread(ctx, killed, s.ttl+s.newsLimit, "a crash")
}

// spread waits until every watcher has the standing instances and the extra one, if any, and
// returns how long after a change the last of them was told.
func (s *watchedService) spread(ctx context.Context, changed clock.Instant, limit time.Duration, change string, extra ...string) (time.Duration, error) {
	truth := slices.Concat(s.standing, extra) // the extra one sorts last
	inTime, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for _, o := range s.onlookers {
		if err := o.await(inTime, truth); err != nil {
			return 0, err
		}
	}
	var views [][]string
	var told []clock.Instant
	for _, o := range s.onlookers {
		views, told = append(views, o.addresses()), append(told, o.last.at)
	}
	switch s.judgement = history.Converges(truth, views); {
	case ctx.Err() != nil:
		return 0, context.Cause(ctx)
	case s.judgement.Verdict != report.Held:
		s.judgement.Evidence += fmt.Sprintf(", %v after %s", limit, change)
		return 0, errDiverged
	case slices.Min(told) < changed:
		return 0, fmt.Errorf("an instance lost its lease ahead of %s; raise --ttl", change)
	}
	return slices.Max(told).Sub(changed), nil
}
