package keyspace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/load"
	"github.com/etcdlab/etcdlab/internal/runner"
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
	threads int
	clients []*clientv3.Client
	keys    []ownKey
	records []history.Key
}

func (s Script) newKeyspace(ctx context.Context, t *runner.Trial) (*keyspace, error) {
	space := &keyspace{prefix: t.Prefix, threads: s.Threads, records: make([]history.Key, s.Keys)}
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

// load keeps every thread busy for a time. The clock stops while keys are put back. If it fails, the
// result has the requests that were served before.
func (s *keyspace) load(ctx context.Context, op *Operation, duration time.Duration) (load.Result, error) {
	served := load.NewResult()
	for served.Elapsed < duration {
		if err := s.fill(ctx, op); err != nil {
			return served, err
		}
		round, err := s.round(ctx, op, duration-served.Elapsed)
		if served.Extend(round); err != nil {
			return served, err
		}
	}
	return served, nil
}

// round ends when the time is up, or for all threads as soon as one has used up its keys.
func (s *keyspace) round(ctx context.Context, op *Operation, duration time.Duration) (load.Result, error) {
	var refusal atomic.Pointer[error]
	served, err := load.Pace{Threads: s.threads, Duration: duration}.Run(ctx, func(ctx context.Context, a *load.Arrival) error {
		own := (len(s.keys) - a.Thread + s.threads - 1) / s.threads
		if op.consumes && a.Index == own {
			return load.ErrEnough
		}
		err := op.send(ctx, s.clients[a.Thread%len(s.clients)], &s.keys[a.Thread+a.Index%own*s.threads])
		// The lab did not send that request. The others have to finish, or we would not know what became of them.
		if refused := err; errors.Is(refused, lab.ErrFull) {
			refusal.Store(&refused)
			return load.ErrEnough
		}
		return err
	})
	if refused := refusal.Load(); err == nil && refused != nil {
		err = *refused
	}
	return served, err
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
