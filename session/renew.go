package session

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/connect"
	"github.com/etcdlab/etcdlab/internal/client/retry"
)

const (
	// maxRequestTime bounds a request that is still unanswered long after it was repeated.
	maxRequestTime = 8 * time.Second
	// A hop that ends maxDropped renewals in a row without an answer cannot carry them as unary calls.
	maxDropped = 3
)

var errUnanswered = errors.New("no answer yet; asking again")

// A reply is what the keeper has learnt from one request.
type reply struct {
	sent   instant       // when the request left; 0 if there has been no reply
	term   uint64        // etcd's Raft term
	life   time.Duration // of a renewal: how long the lease lasts from then
	member uint64        // who answered, if that is known
}

// A request is one question to etcd about a session.
type request func(context.Context, *connect.Route, *Session) (reply, error)

// send makes a request in the background, and keeps its reply unless a later one has overtaken it. The caller holds k.mu.
func (k *Keeper) send(s *Session, ask request, into *reply, repeated bool) {
	route, sent, slow := k.route, now(), s.repeatAfter(k.latency)
	k.inFlight++
	k.running.Go(func() {
		if repeated {
			s.reportTrouble(errUnanswered)
		}
		ctx, cancel := await.Either(k.ctx, route.Context())
		defer cancel()
		ctx, cancel = context.WithTimeout(ctx, min(s.ttl/2, maxRequestTime))
		defer cancel()
		timer := time.AfterFunc(slow, func() { k.link.Repair() })
		r, err := ask(ctx, route, s)
		timer.Stop()
		if err != nil && ctx.Err() == nil {
			if s.reportTrouble(clientv3.ContextError(ctx, err)); !retry.Refused(err) {
				k.link.Repair()
			}
		}

		k.mu.Lock()
		k.inFlight--
		answered := err == nil && r != reply{} && sent > into.sent
		if r.sent = sent; answered {
			*into, k.latency = r, now()-sent
		}
		affected := []*Session{s}
		if answered && into != &s.renewal {
			affected = slices.Collect(maps.Keys(k.sessions))
		}
		k.mu.Unlock()
		for _, s := range affected {
			if from, renewed := k.settle(s); renewed {
				s.Report(Event{Kind: Renewal, Duration: now() - from})
			}
		}
	})
}

// settle extends a session that is due, if the replies allow that, and returns from when.
//
// A leader renews leases without asking its peers, so it goes on for a while after it has been
// replaced. A renewal therefore counts only if its term is no older than one that a majority has
// confirmed, and only from when the earlier of the two requests was sent. Any later leader takes office
// after that, and gives the lease a whole TTL. This depends on none of etcd's timers.
func (k *Keeper) settle(s *Session) (from instant, renewed bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	r, proof, due := s.renewal, k.confirmed, instant(s.due.Load())
	if proof.sent < due && r.member == k.sole.member {
		proof = k.sole
	}
	from = min(r.sent, proof.sent)
	if renewed = from >= due && r.term >= proof.term && s.Err() == nil; renewed {
		s.extend(from, r.life)
	}
	return from, renewed
}

func (k *Keeper) confirm(ctx context.Context, via *connect.Route, _ *Session) (reply, error) {
	reading, err := via.Confirm(ctx)
	return reply{term: reading.Term}, err
}

// countVoters is for a member that renews leases but cannot serve the read that would confirm its
// term, as when it is behind with applying its log. It has a reply only if that member is a majority by itself.
func (k *Keeper) countVoters(ctx context.Context, via *connect.Route, _ *Session) (reply, error) {
	list, _ := pb.NewClusterClient(via.SingleTry()).MemberList(ctx, &pb.MemberListRequest{})
	voters := slices.DeleteFunc(list.GetMembers(), (*pb.Member).GetIsLearner)
	if len(voters) != 1 || voters[0].ID != list.GetHeader().GetMemberId() {
		return reply{}, nil
	}
	return reply{member: voters[0].ID}, nil
}

// renew uses the keep-alive stream as a unary call, with one message each way, as etcd's HTTP gateway
// does. Unlike a stream, that needs no login, always has the client's newest token, and fails alone.
func (k *Keeper) renew(ctx context.Context, via *connect.Route, s *Session) (reply, error) {
	for dropped := 0; dropped < maxDropped && !k.indirect.Load(); dropped++ {
		var resp pb.LeaseKeepAliveResponse
		err := via.SingleTry().Invoke(ctx, pb.Lease_LeaseKeepAlive_FullMethodName, &pb.LeaseKeepAliveRequest{ID: int64(s.lease)}, &resp)
		switch {
		case ctx.Err() == nil && hungUp(status.Convert(err)):
			continue
		case err != nil:
			return reply{}, err
		case resp.TTL <= 0:
			s.revoked()
			return reply{}, nil
		}
		return reply{term: resp.Header.GetRaftTerm(), life: time.Duration(resp.TTL) * time.Second, member: resp.Header.GetMemberId()}, nil
	}
	k.indirect.Store(true)
	return k.renewIndirectly(ctx, via, s)
}

// hungUp reports whether a hop ended a call without an answer. An older gRPC proxy of etcd gives no code for that.
func hungUp(failure *status.Status) bool {
	return failure.Code() == codes.Canceled || failure.Message() == context.Canceled.Error() ||
		failure.Code() == codes.Internal && strings.Contains(failure.Message(), "cardinality")
}

// renewIndirectly is for a client inside etcd's process, and for etcd's gRPC proxy, which drops a
// stream as soon as its client has finished sending. etcd's client then renews the lease. The proxy's
// replies may be older than the requests, so only the time that the leader says is left counts.
func (k *Keeper) renewIndirectly(ctx context.Context, via *connect.Route, s *Session) (reply, error) {
	if s.keptAliveOn.Swap(via) != via {
		go func() {
			defer s.keptAliveOn.CompareAndSwap(via, nil)
			ctx, cancel := await.Either(s.ctx, via.Context())
			defer cancel()
			if replies, err := via.KeepAlive(ctx, s.lease); err == nil {
				for range replies {
					continue
				}
			}
		}()
	}
	resp, err := via.TimeToLive(ctx, s.lease)
	switch {
	case err != nil:
		return reply{}, err
	case resp.TTL < 0:
		s.revoked()
	case resp.TTL > 0 && resp.TTL <= resp.GrantedTTL: // an old etcd's leader that has just stepped down says centuries
		return reply{term: resp.GetRaftTerm(), life: time.Duration(resp.TTL) * time.Second}, nil
	}
	return reply{}, nil
}

func (s *Session) revoked() {
	s.end(lost(Revoked, fmt.Sprintf("lease %x was revoked or has expired", s.lease)))
}

// reportTrouble reports a failed renewal, once until the session is renewed again.
func (s *Session) reportTrouble(err error) {
	if late := now() - instant(s.due.Load()); late >= 0 && s.Err() == nil && !s.troubled.Swap(true) {
		s.Report(Event{Kind: Renewal, Duration: late, Err: err})
	}
}
