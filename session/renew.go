package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
)

// maxLookups is how many leases are looked up at once behind a proxy.
const maxLookups = 64

// A renewer renews leases over one gRPC stream, and finds out how long each is then sure to last.
type renewer struct {
	ctx    context.Context
	fail   context.CancelCauseFunc // ends the stream, and every call that is under way
	leases pb.LeaseClient
	wire   pb.Lease_LeaseKeepAliveClient
	terms  *termReader
	peer   peer
}

// peer is what answers on a stream.
type peer int

const (
	unknownPeer peer = iota
	// A member answers each request in order, once the leader has renewed the lease.
	member
	// A gRPC proxy renews on its own schedule, and its answer may be older than the request.
	proxy
)

// A receipt is what etcd said about a lease.
type receipt struct {
	gone bool
	life time.Duration // how long the lease lasts from when the request was sent; 0 if nothing is sure
	term uint64
}

func newRenewer(ctx context.Context, conn grpc.ClientConnInterface) (r *renewer, err error) {
	r = &renewer{leases: pb.NewLeaseClient(conn)}
	r.ctx, r.fail = context.WithCancelCause(ctx)
	if r.terms, err = newTermReader(ctx, conn); err != nil {
		return nil, err
	}
	if r.wire, err = r.leases.LeaseKeepAlive(r.ctx); err != nil {
		return nil, err
	}
	// The answer for a lease that cannot exist tells the peers apart: a member says 0, and a proxy -1.
	return r, r.send(clientv3.NoLease)
}

// renew returns a receipt for each session.
func (r *renewer) renew(batch []*Session) ([]receipt, error) {
	for _, s := range batch {
		if err := r.send(s.lease); err != nil {
			return nil, err
		}
	}
	var term uint64
	receipts := make([]receipt, len(batch))
	var calls sync.WaitGroup
	calls.Go(func() {
		var err error
		if term, err = r.terms.read(r.ctx); err != nil {
			r.fail(err)
		}
	})
	if err := r.collect(batch, receipts); err != nil {
		r.fail(err)
	}
	calls.Wait()
	for i := range receipts {
		if receipts[i].term < term {
			receipts[i].life = 0
		}
	}
	return receipts, context.Cause(r.ctx)
}

func (r *renewer) collect(batch []*Session, into []receipt) error {
	if err := r.identifyPeer(); err != nil {
		return err
	}
	if r.peer == proxy {
		return r.lookUp(batch, into)
	}
	return r.receive(batch, into)
}

func (r *renewer) send(lease clientv3.LeaseID) error {
	err := r.wire.Send(&pb.LeaseKeepAliveRequest{ID: int64(lease)})
	if errors.Is(err, io.EOF) && r.peer != proxy { // Send says only that the stream has ended, and Recv says why
		return r.drain()
	}
	return err
}

func (r *renewer) identifyPeer() error {
	if r.peer != unknownPeer {
		return nil
	}
	first, err := r.wire.Recv()
	if err != nil {
		return err
	}
	if first.ID == int64(clientv3.NoLease) && first.TTL == 0 {
		r.peer = member
		return nil
	}
	r.peer = proxy
	go func() { r.fail(r.drain()) }() // its answers prove nothing, but it stops renewing if they are not read
	return nil
}

// drain reads the stream to its end, and returns why it ended.
func (r *renewer) drain() error {
	for {
		if _, err := r.wire.Recv(); err != nil {
			return err
		}
	}
}

func (r *renewer) receive(batch []*Session, into []receipt) error {
	for i, s := range batch {
		resp, err := r.wire.Recv()
		if err != nil {
			return err
		}
		if resp.ID != int64(s.lease) {
			return fmt.Errorf("renewed lease %x, but etcd answered for %x", s.lease, resp.ID)
		}
		into[i] = receipt{resp.TTL <= 0, time.Duration(resp.TTL) * time.Second, resp.Header.GetRaftTerm()}
	}
	return nil
}

// lookUp asks the leader, through the proxy, how long each lease has left. etcd rounds that down.
func (r *renewer) lookUp(batch []*Session, into []receipt) error {
	lookups, ctx := errgroup.WithContext(r.ctx)
	lookups.SetLimit(maxLookups)
	for i, s := range batch {
		lookups.Go(func() error {
			resp, err := r.leases.LeaseTimeToLive(ctx, &pb.LeaseTimeToLiveRequest{ID: int64(s.lease)})
			if err == nil && resp.TTL <= resp.GrantedTTL { // an old etcd's leader that has just stepped down says centuries
				into[i] = receipt{resp.TTL < 0, time.Duration(resp.TTL) * time.Second, resp.Header.GetRaftTerm()}
			}
			return err
		})
	}
	return lookups.Wait()
}
