package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/etcdlab/etcdlab/internal/client/connect"
)

const (
	maxStreams = 8
	// A batch is sent before any reply is read, so it must fit gRPC's 64 KiB window.
	maxBatch = 1000
	// maxFailurePause bounds the pause before the next stream, when streams fail at once.
	maxFailurePause = 250 * time.Millisecond
)

var errUnanswered = errors.New("no answer yet; trying another connection")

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

// openStream adds a stream. The others stay until one answers, for they may be merely slow.
// The caller holds k.mu.
func (k *Keeper) openStream() {
	if len(k.streams) == maxStreams {
		// The older half stays, in case etcd is slow. The newer half keeps changing, in case it is away.
		const evicted = maxStreams / 2
		k.streams[evicted].cancel()
		k.streams = slices.Delete(k.streams, evicted, evicted+1)
	}
	racing, turn := len(k.streams) > 0, k.opened
	st := &stream{work: make(chan struct{}, 1)}
	st.ctx, st.cancel = context.WithCancel(clientv3.WithRequireLeader(k.ctx))
	k.streams = append(k.streams, st)
	k.opened++
	k.progress = now()
	k.running.Go(func() {
		defer st.cancel()
		if racing {
			k.reportTrouble(errUnanswered)
		}
		err := k.serve(st, turn)
		failed := st.ctx.Err() == nil
		if failed {
			k.reportTrouble(clientv3.ContextError(st.ctx, err))
		}
		k.mu.Lock()
		defer k.mu.Unlock()
		k.streams = slices.DeleteFunc(k.streams, func(other *stream) bool { return other == st })
		if failed {
			k.failures++
			k.notBefore = now() + min(time.Duration(k.failures-1)*tick, maxFailurePause)
		}
	})
}

// serve renews whatever is due until the stream fails. Whatever the failure, the cure is another stream.
//
// A keeper's first stream shares the client's connection. Each later one has a new connection to the
// next endpoint, so it is free of a dead connection and of gRPC's back-off, and needs no login.
func (k *Keeper) serve(st *stream, turn int) error {
	var conn grpc.ClientConnInterface = k.client.ActiveConnection()
	if turn > 0 {
		own, err := connect.Dial(k.client, k.firstEndpoint+turn)
		if err != nil {
			return err
		}
		defer own.Close()
		conn = own
	}
	r, err := newRenewer(st.ctx, conn)
	if err != nil {
		return err
	}
	for {
		select {
		case <-st.ctx.Done():
			return st.ctx.Err()
		case <-st.work:
		}
		for batch := range slices.Chunk(k.dueSessions(), maxBatch) {
			sent := now()
			receipts, err := r.renew(batch)
			if err != nil {
				return err
			}
			for _, s := range k.record(st, batch, receipts, sent) {
				s.Report(Event{Kind: Renewal, Duration: now() - sent})
			}
		}
	}
}

// record takes in receipts, and returns the sessions that they renewed. If there are any, the
// stream that brought them becomes the only one.
func (k *Keeper) record(st *stream, batch []*Session, receipts []receipt, sent instant) (renewed []*Session) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for i, s := range batch {
		if receipts[i].gone {
			s.end(lost(Revoked, fmt.Sprintf("lease %x was revoked or has expired", s.lease)))
		} else if receipts[i].life > 0 && s.Err() == nil {
			s.extend(sent, receipts[i].life)
			renewed = append(renewed, s)
		}
	}
	if len(renewed) == 0 || st.ctx.Err() != nil {
		return renewed
	}
	if k.failures > 0 || len(k.streams) > 1 {
		connect.Repair(k.client) // etcd can be reached again, so the client's other calls should reach it too
	}
	k.progress, k.latency, k.failures = now(), now()-sent, 0
	for _, other := range k.streams {
		if other != st {
			other.cancel()
		}
	}
	k.streams = []*stream{st}
	return renewed
}

// reportTrouble reports a failed renewal for each session that is due, once until it is renewed again.
func (k *Keeper) reportTrouble(err error) {
	for _, s := range k.dueSessions() {
		if !s.troubled.Swap(true) {
			s.Report(Event{Kind: Renewal, Duration: max(now()-instant(s.due.Load()), 0), Err: err})
		}
	}
}
