// Package benchwatch writes one key again and again, and times how soon each of many watchers has it.
package benchwatch

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/load"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

// Untimed writes come first, to warm up, and last, in a burst that could get out of order.
const warmUpWrites, burstWrites = 5, 20

// Script is one key with many watchers, which share some streams.
type Script struct {
	Watchers, Streams, Writes int
	// DeliveryLimit is how long a write may go without reaching another watcher before it counts as lost.
	DeliveryLimit time.Duration
	Watch         func(context.Context, *clientv3.Client, string) clientv3.WatchChan
}

// StockWatch returns once etcd has acknowledged the watch. A client has one stream for all of them.
func StockWatch(ctx context.Context, client *clientv3.Client, key string) clientv3.WatchChan {
	return client.Watch(ctx, key)
}

// Case returns the case that performs the script.
func (s Script) Case(conditions lab.Conditions) runner.Case {
	perWrite := 50*time.Millisecond + 2*conditions.Commit() + time.Duration(s.Watchers)*200*time.Microsecond
	return runner.Case{
		Params:      report.Params{"watchers": strconv.Itoa(s.Watchers), "streams": strconv.Itoa(s.Streams), "writes": strconv.Itoa(s.Writes)},
		Limit:       min(conditions.Scale(time.Minute)+time.Duration(warmUpWrites+s.Writes+burstWrites)*perWrite, runner.LongestTrial),
		Connections: s.Streams + 2, Run: s.run,
	}
}

// broadcast is the record of a fan-out. A write's value is its number, from 1.
type broadcast struct {
	Script
	key      string
	feeds    []history.Feed
	writes   []write // by number
	written  int
	delivery *history.Durations
}

// write is one write on its way to the watchers.
type write struct {
	sent      atomic.Int64 // the instant, for a write that is timed
	received  atomic.Int64
	delivered chan struct{} // closed once every watcher has it
}

func (s Script) run(ctx context.Context, t *runner.Trial) error {
	defer t.ProbeSparingly()()
	b := &broadcast{
		Script: s, key: t.Prefix + "config", feeds: make([]history.Feed, s.Watchers),
		writes: make([]write, 1+warmUpWrites+s.Writes+burstWrites), delivery: history.NewDurations(),
	}
	for i := range b.writes {
		b.writes[i].delivered = make(chan struct{})
	}
	watching, stop := context.WithCancel(ctx)
	defer stop()
	running, watching := errgroup.WithContext(watching)
	running.Go(func() error {
		if err := b.subscribe(watching, t, running); err != nil {
			return err
		}
		if err := b.publish(watching, t); err != nil {
			return err
		}
		stop()
		return nil
	})
	if err := running.Wait(); err != nil {
		return err
	}
	judgement := history.CompleteInOrder(b.feeds, b.written)
	t.Check(bench.CompleteInOrder, report.Held, judgement)
	if judgement.Verdict != report.Held {
		return nil // the times of the events that did come would look too good
	}
	return t.Distribute("delivery", b.delivery)
}

func (b *broadcast) subscribe(ctx context.Context, t *runner.Trial, running *errgroup.Group) error {
	var subscribing errgroup.Group
	for stream := range b.Streams {
		subscribing.Go(func() error {
			client, err := t.Connect()
			for i := stream; i < b.Watchers && err == nil; i += b.Streams {
				events := b.Watch(ctx, client, b.key)
				running.Go(func() error { return b.listen(ctx, events, &b.feeds[i]) })
			}
			return err
		})
	}
	return subscribing.Wait()
}

func (b *broadcast) listen(ctx context.Context, events clientv3.WatchChan, feed *history.Feed) error {
	for resp := range events {
		arrived := clock.Now()
		if err := resp.Err(); err != nil && ctx.Err() == nil {
			return fmt.Errorf("etcd ended a watch: %w", err)
		}
		for _, event := range resp.Events {
			number, _ := strconv.Atoi(string(event.Kv.Value)) // Anything else counts as 0, and so as out of order.
			if !feed.Receive(number) || number >= len(b.writes) {
				continue
			}
			write := &b.writes[number]
			if sent := clock.Instant(write.sent.Load()); sent != 0 {
				if err := b.delivery.Record(arrived.Sub(sent)); err != nil {
					return err
				}
			}
			if write.received.Add(1) == int64(b.Watchers) {
				close(write.delivered)
			}
		}
	}
	if ctx.Err() == nil {
		return errors.New("etcd ended a watch")
	}
	return nil
}

// publish stops early, for the checker to say why, at a write that does not reach everybody.
func (b *broadcast) publish(ctx context.Context, t *runner.Trial) error {
	via, err := subject.Connect(t.Sandbox)
	if err != nil {
		return err
	}
	leased, err := via.Leased(ctx)
	if err != nil {
		return err
	}
	lastTimed, last := warmUpWrites+b.Writes, len(b.writes)-1
	_, err = load.Pace{Threads: 1, Iterations: last}.Run(ctx, func(ctx context.Context, _ *load.Arrival) error {
		b.written++
		write := &b.writes[b.written]
		if warmUpWrites < b.written && b.written <= lastTimed {
			write.sent.Store(int64(clock.Now()))
		}
		if _, err := via.Client.Put(ctx, b.key, strconv.Itoa(b.written), leased); err != nil {
			return err
		}
		if inBurst := lastTimed < b.written && b.written < last; !inBurst && !b.reachesAll(ctx, write) {
			return load.ErrDone
		}
		return nil
	})
	return err
}

// reachesAll gives up only once no further watcher is reached, since many watchers take a while.
func (b *broadcast) reachesAll(ctx context.Context, n *write) bool {
	for reached := int64(-1); n.received.Load() > reached; {
		reached = n.received.Load()
		select {
		case <-n.delivered:
			return true
		case <-ctx.Done():
		case <-time.After(b.DeliveryLimit):
		}
	}
	return false
}
