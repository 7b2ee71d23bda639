// Package benchdiscovery starts, stops and kills the instances of a service, and times how soon every watcher knows.
package benchdiscovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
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
)

// visits is how often an instance starts and stops in a trial, which reports their median.
const visits = 11

// Script is a service with some standing instances, and those who watch it.
type Script struct {
	Registry            subject.Subject
	Instances, Watchers int
	// DeliveryLimit is how late a change may reach a watcher before it counts as lost.
	TTL, DeliveryLimit time.Duration
}

// Case returns the case that performs the script.
func (s Script) Case(conditions lab.Conditions) runner.Case {
	commits := time.Duration(4*visits + s.Instances/16)
	return runner.Case{
		Params: report.Params{"instances": strconv.Itoa(s.Instances), "watchers": strconv.Itoa(s.Watchers), "ttl": s.TTL.String()},
		TTL:    s.TTL, Limit: 3*s.TTL + conditions.Scale(150*time.Second) + commits*conditions.Commit(), Processes: 1, Connections: s.Watchers + 4,
		Run: func(ctx context.Context, t *runner.Trial) error {
			service := &watchedService{Script: s, name: t.Prefix + "service"}
			err := service.exercise(ctx, t)
			if err == nil || errors.Is(err, errDiverged) {
				t.Check(bench.Converges, report.Held, service.judgement)
				return nil
			}
			return err
		},
	}
}

// watchedService is a script during one trial.
type watchedService struct {
	Script
	name string
	// pool has the one connection that all instances but the victim share.
	pool      *subject.Pool
	standing  []string // sorted
	observers []*subject.Observer
	judgement history.Judgement // of the latest change
}

var errDiverged = errors.New("the views did not converge")

func (s *watchedService) exercise(ctx context.Context, t *runner.Trial) error {
	if err := s.start(ctx, t); err != nil {
		return err
	}
	var appear, leave []float64
	for i := range visits {
		appeared, left, err := s.visit(ctx, t, fmt.Sprintf("visitor-%d", i))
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
	return runner.Lower(name, report.Seconds).Gated().WithSlack(2 * time.Millisecond)
}

// start registers the standing instances, and waits until every watcher has them.
func (s *watchedService) start(ctx context.Context, t *runner.Trial) (err error) {
	s.pool = subject.NewPool(t.Sandbox, 1, wire.Join())
	registering, groupCtx := errgroup.WithContext(ctx)
	registering.SetLimit(64)
	for i := range s.Instances {
		addr := fmt.Sprintf("instance-%04d", i)
		s.standing = append(s.standing, addr)
		registering.Go(func() error {
			instance, err := s.instance(groupCtx, t, addr, subject.Options{Pool: s.pool})
			if err == nil {
				_, err = instance.Acquire(groupCtx, s.name)
			}
			return err
		})
	}
	if err := registering.Wait(); err != nil {
		return err
	}
	s.observers = make([]*subject.Observer, s.Watchers)
	for i := range s.observers {
		if s.observers[i], err = s.Registry.Follow(t.Sandbox, s.name); err != nil {
			return err
		}
	}
	// The first listing is not timed, and may take many watchers a while.
	if _, err := s.spread(ctx, 0, 5*s.DeliveryLimit, "they began"); err != nil {
		return err
	}
	return t.Settle(ctx)
}

// instance returns a client that has yet to register.
func (s *watchedService) instance(ctx context.Context, t *runner.Trial, addr string, options subject.Options) (*subject.Client, error) {
	options.Params = subject.Params{TTL: s.TTL, Address: addr}
	return s.Registry.Open(ctx, t.Sandbox, options)
}

// visit starts an instance and stops it cleanly. Each time counts from the call.
func (s *watchedService) visit(ctx context.Context, t *runner.Trial, addr string) (appeared, left time.Duration, err error) {
	visitor, err := s.instance(ctx, t, addr, subject.Options{Pool: s.pool})
	if err != nil {
		return 0, 0, err
	}
	called := clock.Now()
	listing, err := visitor.Acquire(ctx, s.name)
	if err != nil {
		return 0, 0, err
	}
	if appeared, err = s.spread(ctx, called, s.DeliveryLimit, "a start", addr); err != nil {
		return 0, 0, err
	}
	called = clock.Now()
	if err := listing.Release(ctx); err != nil {
		return 0, 0, err
	}
	left, err = s.spread(ctx, called, s.DeliveryLimit, "a clean exit")
	return appeared, left, err
}

// crash kills an instance's process, at a random point of both its renewals and etcd's expiry scan.
func (s *watchedService) crash(ctx context.Context, t *runner.Trial) (time.Duration, error) {
	if err := await.Sleep(ctx, time.Duration(t.Rand.Int64N(int64(runner.ExpiryScan)))); err != nil {
		return 0, err
	}
	victim, err := s.instance(ctx, t, "victim", subject.Options{Victim: true})
	if err != nil {
		return 0, err
	}
	if _, err := victim.Acquire(ctx, s.name); err != nil {
		return 0, err
	}
	if _, err := s.spread(ctx, 0, s.DeliveryLimit, "a start", "victim"); err != nil {
		return 0, err
	}
	if err := bench.AtRandom.Await(ctx, t, victim, s.TTL); err != nil {
		return 0, err
	}
	killed, err := victim.Kill()
	if err != nil {
		return 0, err
	}
	return s.spread(ctx, killed, s.TTL+s.DeliveryLimit, "a crash")
}

// spread waits until every watcher has the standing instances and the extra one, if any, and
// returns how long after a change the last of them was told.
func (s *watchedService) spread(ctx context.Context, changed clock.Instant, limit time.Duration, change string, extra ...string) (time.Duration, error) {
	truth := slices.Concat(s.standing, extra) // the extra one sorts last
	inTime, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for _, o := range s.observers {
		if err := o.Await(inTime, truth); err != nil {
			return 0, err
		}
	}
	var views [][]string
	var told []clock.Instant
	for _, o := range s.observers {
		views, told = append(views, o.Members), append(told, o.At)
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
