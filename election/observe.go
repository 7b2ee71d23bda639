package election

import (
	"context"
	"fmt"
	"iter"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/claim"
	"github.com/etcdlab/etcdlab/internal/retry"
	"github.com/etcdlab/etcdlab/internal/watch"
	"github.com/etcdlab/etcdlab/locks"
)

// A Leader is who leads, as etcd has it. The zero value means that nobody does.
type Leader struct {
	Value string
	Token locks.Token
}

// Vacant reports whether nobody leads.
func (l Leader) Vacant() bool { return l.Token == 0 }

// Observe yields the present leader, and then each change of leader or value, vacancies included.
// It rides out outages and compaction, after which it skips to the present. It ends with an
// error when ctx ends, the client is closed or etcd refuses the read.
func Observe(ctx context.Context, client *clientv3.Client, name string) iter.Seq2[Leader, error] {
	return func(yield func(Leader, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(client.Ctx(), cancel)()

		last := Leader{Token: -1}
		err := follow(ctx, client, name, func(leader Leader) bool {
			if leader == last {
				return true
			}
			last = leader
			return yield(leader, nil)
		})
		if err != nil {
			yield(Leader{}, fmt.Errorf("observe %q: %w", name, err))
		}
	}
}

// follow reports the leader at each revision that touches the election, until report returns false.
func follow(ctx context.Context, client *clientv3.Client, name string, report func(Leader) bool) error {
	if name == "" {
		return claim.ErrNoName
	}
	prefix := claim.Prefix(name)
	for {
		list, err := retry.Do(ctx, func(ctx context.Context) (*clientv3.GetResponse, error) {
			return client.Get(ctx, prefix, clientv3.WithPrefix())
		})
		if err != nil {
			return err
		}
		standing := candidates{}
		for _, kv := range list.Kvs {
			standing.update(name, kv)
		}
		if !report(standing.leader()) {
			return nil
		}
		for resp := range watch.Responses(ctx, client, prefix, clientv3.WithPrefix(), clientv3.WithRev(list.Header.Revision)) {
			for i, event := range resp.Events {
				standing.update(name, event.Kv)
				// Halfway through a transaction is a state that never was.
				midway := i+1 < len(resp.Events) && resp.Events[i+1].Kv.ModRevision == event.Kv.ModRevision
				if !midway && !report(standing.leader()) {
					return nil
				}
			}
		}
	}
}

// candidates are those standing, by key.
type candidates map[string]Leader

// update takes in a key's new state. A deleted key comes without a lease, so it is no contender.
func (c candidates) update(name string, kv *mvccpb.KeyValue) {
	if claim.IsContender(name, kv) {
		c[string(kv.Key)] = Leader{string(kv.Value), locks.Token(kv.CreateRevision)}
	} else {
		delete(c, string(kv.Key))
	}
}

func (c candidates) leader() (oldest Leader) {
	for _, candidate := range c {
		if oldest.Vacant() || candidate.Token < oldest.Token {
			oldest = candidate
		}
	}
	return oldest
}
