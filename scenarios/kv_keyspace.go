package scenarios

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/runner"
)

// fillBatch is within etcd's default limit of 128 operations to a transaction.
const fillBatch = 100

// keysPerLease is small because, on each put by a user who is not root, etcd checks that user's
// right to every key of the lease.
const keysPerLease = 20

// keyspace is the keys of one trial, dealt out among its threads.
type keyspace struct {
	prefix  string
	threads int
	clients []*clientv3.Client
	keys    []ownKey
	records []history.Key
}

func (l kvLoad) newKeyspace(ctx context.Context, t *runner.Trial, threads int) (*keyspace, error) {
	s := &keyspace{prefix: t.Prefix, threads: threads, records: make([]history.Key, l.keys)}
	via, err := connect(t)
	if err != nil {
		return nil, err
	}
	leases := make([]clientv3.OpOption, l.keys/keysPerLease+1)
	granting, grantCtx := errgroup.WithContext(ctx)
	granting.SetLimit(64)
	for i := range leases {
		granting.Go(func() (err error) {
			leases[i], err = via.leased(grantCtx)
			return err
		})
	}
	if err := granting.Wait(); err != nil {
		return nil, err
	}
	for range min(l.connections, threads) {
		client, err := t.Connect()
		if err != nil {
			return nil, err
		}
		s.clients = append(s.clients, client)
	}
	value := strings.Repeat("v", l.valueSize)
	for i := range s.records {
		s.keys = append(s.keys, ownKey{&s.records[i], fmt.Sprintf("%s%04d", s.prefix, i), value, leases[i/keysPerLease]})
	}
	return s, nil
}

// fill creates the keys that do not exist.
func (s *keyspace) fill(ctx context.Context) error {
	missing := slices.DeleteFunc(slices.Clone(s.keys), func(k ownKey) bool { return k.Version > 0 })
	for batch := range slices.Chunk(missing, fillBatch) {
		var puts []clientv3.Op
		for _, k := range batch {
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

// loadRecord is what etcd served under a load.
type loadRecord struct {
	requests atomic.Int64
	latency  *history.Durations
	elapsed  time.Duration
}

// load keeps every thread busy for a time. The clock stops while keys are put back.
func (s *keyspace) load(ctx context.Context, op operation, duration time.Duration) (*loadRecord, error) {
	record := &loadRecord{latency: history.NewDurations()}
	for record.elapsed < duration {
		if err := s.fill(ctx); err != nil {
			return nil, err
		}
		if err := s.round(ctx, op, duration-record.elapsed, record); err != nil {
			return nil, err
		}
	}
	return record, nil
}

// round ends when the time is up, or for all threads as soon as one has used up its keys.
func (s *keyspace) round(ctx context.Context, op operation, duration time.Duration, record *loadRecord) error {
	threads, ctx := errgroup.WithContext(ctx)
	var usedUp atomic.Bool
	start := time.Now()
	for thread := range s.threads {
		threads.Go(func() error {
			for i := thread; ; {
				sent := time.Now()
				if err := op.send(ctx, s.clients[thread%len(s.clients)], &s.keys[i]); err != nil {
					return err
				}
				record.requests.Add(1)
				if err := record.latency.Record(time.Since(sent)); err != nil {
					return err
				}
				if i += s.threads; i >= len(s.keys) {
					i = thread
					usedUp.Store(op.consumes)
				}
				if usedUp.Load() || time.Since(start) >= duration {
					return nil
				}
			}
		})
	}
	err := threads.Wait()
	record.elapsed += time.Since(start)
	return err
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
