package main

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// session is a lease that is renewed until it can no longer be trusted, and is then revoked.
type session struct {
	etcd     *etcd
	ttl      time.Duration
	lease    clientv3.LeaseID
	ctx      context.Context
	end      context.CancelFunc
	deadline atomic.Pointer[time.Time]
	expiry   *time.Timer
	entries  sync.Map // the set of its *entry
}

func openSession(e *etcd, ttl time.Duration) (*session, error) {
	sent := time.Now()
	granted, err := call(context.Background(), e, func(ctx context.Context, c *clientv3.Client) (*clientv3.LeaseGrantResponse, error) {
		return c.Grant(ctx, int64(ttl.Seconds()))
	})
	if err != nil {
		return nil, err
	}
	s := &session{etcd: e, ttl: ttl, lease: granted.ID}
	s.ctx, s.end = context.WithCancel(context.Background())
	s.expiry = time.AfterFunc(ttl, s.end)
	s.trustFrom(sent)
	go s.keepAlive()
	return s, nil
}

// trustFrom moves the deadline. etcd's countdown starts no earlier than the request was sent.
func (s *session) trustFrom(sent time.Time) {
	deadline := sent.Add(s.ttl - s.ttl/5)
	s.deadline.Store(&deadline)
	s.expiry.Reset(time.Until(deadline))
}

// alive reads the clock, since the timer may not have fired yet in a process that has just woken.
func (s *session) alive() bool {
	if time.Now().After(*s.deadline.Load()) {
		s.end()
	}
	return s.ctx.Err() == nil
}

func (s *session) keepAlive() {
	defer s.revoke()
	for pause := s.ttl / 5; sleep(s.ctx, pause); {
		sent := time.Now()
		reply, err := call(s.ctx, s.etcd, s.renew)
		if err == nil && reply.TTL <= 0 {
			s.end()
			return
		}
		if err != nil || !s.confirmKeys() {
			pause = retryPause
			continue
		}
		s.trustFrom(sent)
		pause = s.ttl/5 - time.Since(sent)
	}
}

// renew does without KeepAliveOnce, which tries again with no pause.
func (s *session) renew(ctx context.Context, c *clientv3.Client) (*pb.LeaseKeepAliveResponse, error) {
	stream, err := pb.NewLeaseClient(c.ActiveConnection()).LeaseKeepAlive(ctx)
	if err != nil {
		return nil, err
	}
	if err := stream.Send(&pb.LeaseKeepAliveRequest{ID: int64(s.lease)}); err != nil {
		return nil, err
	}
	return stream.Recv()
}

// confirmKeys ends the entries whose keys are gone, and returns whether it could read them all. A
// renewal counts only with these reads, since a watch can end or fall silent.
func (s *session) confirmKeys() bool {
	for key := range s.entries.Range {
		e := key.(*entry)
		reply, err := s.etcd.get(s.ctx, e.key)
		if err != nil {
			return false
		}
		if len(reply.Kvs) == 0 {
			e.end()
		}
	}
	return true
}

// revoke deletes the session's keys, and has etcd refuse any put that is still on its way. It first
// gives holders time to stop. After its last try the lease expires by itself.
func (s *session) revoke() {
	for range 5 {
		time.Sleep(min(s.ttl/5, time.Second))
		_, err := call(context.Background(), s.etcd, func(ctx context.Context, c *clientv3.Client) (*clientv3.LeaseRevokeResponse, error) {
			return c.Revoke(ctx, s.lease)
		})
		if err == nil || errors.Is(err, rpctypes.ErrLeaseNotFound) {
			return
		}
	}
}
