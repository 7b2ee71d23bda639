package session

import (
	"context"
	"fmt"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	maxStreams = 8
	// A batch is sent before any reply is read, so it must fit gRPC's 64 KiB window.
	maxBatch = 1000
)

// A stream carries renewals to one member.
type stream struct {
	ctx    context.Context
	cancel context.CancelFunc
	work   chan struct{}
}

func (st *stream) wake() {
	select {
	case st.work <- struct{}{}:
	default:
	}
}

// openStream adds a stream, which gRPC gives to the next member in turn. The others stay until
// one answers, for they may be merely slow. The caller holds k.mu.
func (k *Keeper) openStream() {
	if len(k.streams) == maxStreams {
		k.streams[0].cancel()
		k.streams = k.streams[1:]
	}
	st := &stream{work: make(chan struct{}, 1)}
	st.ctx, st.cancel = context.WithCancel(clientv3.WithRequireLeader(k.ctx))
	k.streams = append(k.streams, st)
	k.progress = now()
	k.running.Go(func() {
		k.serve(st)
		st.cancel()
		k.mu.Lock()
		defer k.mu.Unlock()
		k.streams = slices.DeleteFunc(k.streams, func(other *stream) bool { return other == st })
	})
}

// serve renews whatever is due until the stream fails. Whatever the failure, the cure is another stream.
func (k *Keeper) serve(st *stream) {
	wire, err := pb.NewLeaseClient(k.client.ActiveConnection()).LeaseKeepAlive(st.ctx)
	if err != nil {
		return
	}
	for {
		select {
		case <-st.ctx.Done():
			return
		case <-st.work:
		}
		for batch := range slices.Chunk(k.dueSessions(), maxBatch) {
			if k.renew(st, wire, batch) != nil {
				return
			}
		}
	}
}

func (k *Keeper) renew(st *stream, wire pb.Lease_LeaseKeepAliveClient, batch []*Session) error {
	sent := now()
	for _, s := range batch {
		if err := wire.Send(&pb.LeaseKeepAliveRequest{ID: int64(s.lease)}); err != nil {
			return err
		}
	}
	for _, s := range batch { // etcd answers in order
		resp, err := wire.Recv()
		if err != nil {
			return err
		}
		if resp.ID != int64(s.lease) {
			return fmt.Errorf("renewed lease %x, but etcd answered for %x", s.lease, resp.ID)
		}
		k.answered(st, s, sent, resp.TTL > 0)
		s.Report(Event{Kind: Renewal, Duration: now() - sent, Err: s.Err()})
	}
	return nil
}

// answered records a reply, and makes the stream that brought it the only one.
func (k *Keeper) answered(st *stream, s *Session, sent instant, alive bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !alive {
		s.end(lost(Revoked, fmt.Sprintf("lease %x was revoked or has expired", s.lease)))
	} else if s.Err() == nil {
		s.renewed.Store(int64(max(sent, s.lastRenewal())))
	}
	if st.ctx.Err() != nil {
		return // another stream answered first
	}
	k.progress = now()
	for _, other := range k.streams {
		if other != st {
			other.cancel()
		}
	}
}
