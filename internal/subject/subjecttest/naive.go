package subjecttest

import (
	"context"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/subject"
)

// mistake is what is wrong with a queue lock as people write it. None of these locks looks at its
// own key again, and none is ever told of a loss.
type mistake string

const (
	trusting  mistake = "trusting"  // has no other mistake
	unrenewed mistake = "unrenewed" // renews only for as long as the context that opened its session
	leaseless mistake = "leaseless" // does not put its key on its lease
	tokenless mistake = "tokenless" // always has the same token
	littering mistake = "littering" // leaves its key when it gives up
	forgetful mistake = "forgetful" // watches from the present
	hasty     mistake = "hasty"     // enters as soon as its predecessor's key goes
)

func naiveLocks() (naive subject.Catalogue) {
	for _, m := range []mistake{trusting, unrenewed, leaseless, tokenless, littering, forgetful, hasty} {
		naive = append(naive, subject.Subject{Name: string(m), Abilities: queued, Form: subject.Library(m.open)})
	}
	return naive
}

func (m mistake) open(ctx context.Context, via subject.Connection, p subject.Params) (subject.Session, error) {
	client := via.Client
	lease, err := client.Grant(ctx, int64(p.TTL/time.Second))
	if err != nil {
		return subject.Session{}, err
	}
	renewing := client.Ctx()
	if m == unrenewed {
		renewing = ctx
	}
	_, err = client.KeepAlive(renewing, lease.ID)
	return m.session(client, lease.ID), err
}

func (m mistake) session(client *clientv3.Client, lease clientv3.LeaseID) subject.Session {
	attached := lease
	if m == leaseless {
		attached = clientv3.NoLease
	}
	return subject.Session{Lease: lease, Acquire: func(ctx context.Context, name string) (subject.Handle, error) {
		key := fmt.Sprintf("%s/%x", name, lease)
		put, err := client.Put(ctx, key, "", clientv3.WithLease(attached))
		if err != nil {
			return nil, err
		}
		release := func(ctx context.Context) error {
			_, err := client.Delete(ctx, key)
			return err
		}
		token := put.Header.Revision
		if err := m.wait(ctx, client, name, token); err != nil {
			if m != littering {
				_ = release(client.Ctx())
			}
			return nil, err
		}
		if m == tokenless {
			token = 1
		}
		return subject.Plain(client.Ctx(), token, release), nil
	}}
}

func (m mistake) wait(ctx context.Context, client *clientv3.Client, name string, joined int64) error {
	for {
		ahead, err := client.Get(ctx, name+"/", append(clientv3.WithLastCreate(), clientv3.WithMaxCreateRev(joined-1))...)
		if err != nil || len(ahead.Kvs) == 0 {
			return err
		}
		from := ahead.Header.Revision + 1
		if m == forgetful {
			from = 0
		}
		watching, stop := context.WithCancel(ctx)
		<-client.Watch(watching, string(ahead.Kvs[0].Key), clientv3.WithRev(from))
		if stop(); m == hasty {
			return ctx.Err()
		}
	}
}
