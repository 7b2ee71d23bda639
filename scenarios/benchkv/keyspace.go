package benchkv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/load"
	"github.com/etcdlab/etcdlab/internal/runner/workers"
	"github.com/etcdlab/etcdlab/internal/subject"
)

// fillBatch is within etcd's default limit of 128 operations to a transaction.
const fillBatch = 100

// keysPerLease is small because, on each put by a user who is not root, etcd checks that user's
// right to every key of the lease.
const keysPerLease = 20

// keyspace is the keys of one trial, dealt out among its threads.
type keyspace struct {
	prefix  string
	pace    load.Pace
	clients []*clientv3.Client
	keys    []ownKey
	records []history.Key
}

func (s Script) newKeyspace(ctx context.Context, t *runner.Trial) (*keyspace, error) {
	space := &keyspace{prefix: t.Prefix, pace: load.Pace{Threads: s.Threads, Rate: s.Rate}, records: make([]history.Key, s.Keys)}
	if space.pace.Worker, space.pace.Workers = t.Worker(); space.pace.Workers > 1 {
		space.prefix += strconv.Itoa(space.pace.Worker) + "/"
	}
	via, err := subject.Connect(t.Sandbox, t.Lab.Instrument())
	if err != nil {
		return nil, err
	}
	leases := make([]clientv3.OpOption, s.Keys/keysPerLease+1)
	granting, grantCtx := errgroup.WithContext(ctx)
	granting.SetLimit(64)
	for i := range leases {
		granting.Go(func() (err error) {
			leases[i], err = via.Leased(grantCtx)
			return err
		})
	}
	if err := granting.Wait(); err != nil {
		return nil, err
	}
	for range min(s.Connections, s.Threads) {
		client, err := t.Connect(t.Lab.Instrument())
		if err != nil {
			return nil, err
		}
		space.clients = append(space.clients, client)
	}
	value := strings.Repeat("v", s.ValueSize)
	for i := range space.records {
		space.keys = append(space.keys, ownKey{&space.records[i], fmt.Sprintf("%s%04d", space.prefix, i), value, leases[i/keysPerLease]})
	}
	return space, nil
}

// fill creates the keys that do not exist.
func (s *keyspace) fill(ctx context.Context, op *Operation) error {
	missing := slices.DeleteFunc(slices.Clone(s.keys), func(k ownKey) bool { return k.Version > 0 })
	for batch := range slices.Chunk(missing, fillBatch) {
		var puts []clientv3.Op
		for _, k := range batch {
			if op.overwrites {
				k.value = ""
			}
			puts = append(puts, k.put())
		}
		resp, err := s.clients[0].Txn(ctx).Then(puts...).Commit()
		if err != nil {
			return fmt.Errorf("creating the keys: %w", err)
		}
		for _, k := range batch {
			k.Written(resp.Header.Revision)
		}
	}
	return nil
}

// progress is how far a load has come.
type progress struct {
	Count   int64
	Elapsed time.Duration
	// UsedUp says that a thread ran out of keys, and Refusal why the lab stopped the writes.
	UsedUp  bool
	Refusal string
}

// load keeps every thread busy for a time. The clock stops while keys are put back, which all workers
// do at once. It returns what this worker served, and how far all of them came.
func (s *keyspace) load(ctx context.Context, t *runner.Trial, op *Operation, duration time.Duration) (own load.Result, all progress, _ error) {
	own = load.NewResult()
	for more := true; more; more = all.UsedUp && all.Refusal == "" && all.Elapsed < duration {
		var ended progress
		if err := s.fill(ctx, op); errors.Is(err, lab.ErrFull) {
			ended.Refusal = context.Cause(t.Lab.Full()).Error()
		} else if err != nil {
			return own, all, err
		}
		if err := t.Together(); err != nil {
			return own, all, err
		}
		round, err := load.NewResult(), error(nil)
		if ended.Refusal == "" {
			if round, ended, err = s.round(ctx, op, duration-all.Elapsed); err != nil {
				return own, all, err
			}
		}
		if ended, err = runner.Combine(t, ended, furthest); err != nil {
			return own, all, err
		}
		round.Elapsed = ended.Elapsed
		own.Extend(round)
		all = progress{all.Count + ended.Count, own.Elapsed, ended.UsedUp, ended.Refusal}
	}
	return own, all, nil
}

// furthest combines the rounds that all workers made at once.
func furthest(parts iter.Seq2[workers.Worker, progress]) (all progress, _ error) {
	for _, part := range parts {
		all = progress{all.Count + part.Count, max(all.Elapsed, part.Elapsed), all.UsedUp || part.UsedUp, cmp.Or(all.Refusal, part.Refusal)}
	}
	return all, nil
}

// round ends when the time is up, or for all threads as soon as one has used up its keys.
func (s *keyspace) round(ctx context.Context, op *Operation, duration time.Duration) (load.Result, progress, error) {
	var refusal atomic.Pointer[error]
	var usedUp atomic.Bool
	pace := s.pace
	pace.Duration = duration
	served, err := pace.Run(ctx, func(ctx context.Context, a *load.Arrival) error {
		own := (len(s.keys) - a.Thread + pace.Threads - 1) / pace.Threads
		if op.consumes && a.Index == own {
			usedUp.Store(true)
			return load.ErrEnough
		}
		err := op.send(ctx, s.clients[a.Thread%len(s.clients)], &s.keys[a.Thread+a.Index%own*pace.Threads])
		// The lab did not send that request. The others have to finish, or we would not know what became of them.
		if refused := err; errors.Is(refused, lab.ErrFull) {
			refusal.Store(&refused)
			return load.ErrEnough
		}
		return err
	})
	ended := progress{Count: served.Count, Elapsed: served.Elapsed, UsedUp: usedUp.Load()}
	if refused := refusal.Load(); refused != nil {
		ended.Refusal = (*refused).Error()
	} else if !ended.UsedUp {
		ended.Elapsed = max(ended.Elapsed, duration) // At a fixed rate, the last request is due before the time is up.
	}
	return served, ended, err
}

// audit reads the keys back.
func (s *keyspace) audit(ctx context.Context) (history.Judgement, error) {
	all, err := s.clients[0].Get(ctx, s.prefix, clientv3.WithPrefix())
	if err != nil {
		return history.Judgement{}, err
	}
	stored := map[string]history.KeyState{}
	for _, kv := range all.Kvs {
		stored[string(kv.Key)] = history.KeyState{Version: kv.Version, Modified: kv.ModRevision}
	}
	var found []history.KeyState
	for _, k := range s.keys {
		found = append(found, stored[k.name])
	}
	return history.RepliesTrue(s.records, found), nil
}
