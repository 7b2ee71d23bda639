package session

import (
	"context"
	"fmt"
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
	if r.terms, err = newTermReader(ctx, conn); err != nil {
		return nil, err
	}
	if r.wire, err = r.leases.LeaseKeepAlive(ctx); err != nil {
		return nil, err
	}
	// The answer for a lease that cannot exist tells the peers apart: a member says 0, and a proxy -1.
	return r, r.send(clientv3.NoLease)
}

// renew returns a receipt for each session.
func (r *renewer) renew(ctx context.Context, batch []*Session) ([]receipt, error) {
	for _, s := range batch {
		if err := r.send(s.lease); err != nil {
			return nil, err
		}
	}
	term, err := r.terms.read(ctx)
	if err != nil {
		return nil, err
	}
	if err := r.identifyPeer(); err != nil {
		return nil, err
	}
	receipts := make([]receipt, len(batch))
	if r.peer == member {
		err = r.receive(batch, receipts)
	} else {
		err = r.lookUp(ctx, batch, receipts)
	}
	for i := range receipts {
		if receipts[i].term < term {
			receipts[i].life = 0
		}
	}
	return receipts, err
}

func (r *renewer) send(lease clientv3.LeaseID) error {
	err := r.wire.Send(&pb.LeaseKeepAliveRequest{ID: int64(lease)})
	if err != nil && r.peer != proxy { // Send says only that the stream has ended, and Recv says why
		if _, why := r.wire.Recv(); why != nil {
			return why
		}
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
	go func() { // its answers prove nothing, but it stops renewing if they are not read
		for r.wire.RecvMsg(new(pb.LeaseKeepAliveResponse)) == nil {
			continue
		}
	}()
	return nil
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
func (r *renewer) lookUp(ctx context.Context, batch []*Session, into []receipt) error {
	lookups, ctx := errgroup.WithContext(ctx)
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
