package scenarios

import (
	"context"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/locks"
)

// naiveSubjects are queue locks as people write them, each with the mistake that it is named for.
// None looks at its own key again, which is all that is wrong with "trusting".
func naiveSubjects() []oldSubject {
	var naive []oldSubject
	for _, mistake := range []subjectName{"trusting", "unrenewed", "leaseless", "tokenless", "heedless", "littering", "forgetful"} {
		naive = append(naive, oldSubject{name: mistake, family: lockFamily, queued: true, join: naiveLock})
	}
	return naive
}

func naiveLock(ctx context.Context, via connection, at seat) (contender, error) {
	client := via.client
	lease, err := client.Grant(ctx, int64(at.TTL/time.Second))
	if err != nil {
		return nil, err
	}
	renewing := client.Ctx()
	if at.Subject == "unrenewed" {
		renewing = ctx
	}
	if _, err := client.KeepAlive(renewing, lease.ID); err != nil {
		return nil, err
	}
	key, attached := fmt.Sprintf("%s/%x", at.Name, lease.ID), lease.ID
	if at.Subject == "leaseless" {
		attached = clientv3.NoLease
	}
	return func(ctx context.Context) (turn, error) {
		put, err := client.Put(ctx, key, "", clientv3.WithLease(attached))
		if err != nil {
			return nil, err
		}
		held := naiveTurn{client, key, locks.Token(put.Header.Revision)}
		if err := held.wait(ctx, at); err != nil {
			if at.Subject != "littering" {
				_ = held.Release(client.Ctx())
			}
			return nil, err
		}
		if at.Subject == "tokenless" {
			held.token = 1
		}
		return held, nil
	}, nil
}

// naiveTurn is never told of a loss.
type naiveTurn struct {
	client *clientv3.Client
	key    string
	token  locks.Token
}

func (t naiveTurn) wait(ctx context.Context, at seat) error {
	for {
		ahead, err := t.client.Get(ctx, at.Name+"/", append(clientv3.WithLastCreate(), clientv3.WithMaxCreateRev(int64(t.token)-1))...)
		if err != nil || len(ahead.Kvs) == 0 {
			return err
		}
		from := ahead.Header.Revision + 1
		if at.Subject == "forgetful" {
			from = 0
		}
		watching, stop := context.WithCancel(ctx)
		<-t.client.Watch(watching, string(ahead.Kvs[0].Key), clientv3.WithRev(from))
		if stop(); at.Subject == "hasty-election" { // takes the predecessor's going for its own turn
			return ctx.Err()
		}
	}
}

func (t naiveTurn) Token() locks.Token       { return t.token }
func (t naiveTurn) Context() context.Context { return t.client.Ctx() }
func (t naiveTurn) Err() error               { return t.client.Ctx().Err() }

func (t naiveTurn) Release(ctx context.Context) error {
	_, err := t.client.Delete(ctx, t.key)
	return err
}
