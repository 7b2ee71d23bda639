package probe

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/lab"
)

const (
	probeRequests = 300
	// A slow cluster gets fewer requests, so that probing it takes about probeTime.
	leastProbeRequests = 45
	probeTime          = 3 * time.Second
	// probeKeyTTL, in seconds, removes the key if etcdlab is killed.
	probeKeyTTL = 180
)

// Each kind of request waits for one thing more than the kind before it.
const (
	serializableRead = iota // a round trip to the member
	linearizableRead        // and the leader's round trip to a majority
	loggedWrite             // and an fsync
	requestKinds
)

// delays is what a client can tell of a cluster.
type delays struct {
	rtt, peerRTT, fsync, commit time.Duration
	members                     int
	// doubts say why an estimate may be off.
	doubts []string
}

// requestTimes holds one member's times for each kind of request.
type requestTimes [requestKinds][]time.Duration

func estimateDelays(ctx context.Context, l *lab.Lab, sandbox *lab.Sandbox, random *rand.Rand) (delays, error) {
	cluster, err := l.Describe(ctx)
	if err != nil {
		return delays{}, err
	}
	byMember, err := timeRequests(ctx, sandbox, random)
	if err != nil {
		return delays{}, err
	}
	estimate := delays{members: cluster.Members}
	if cluster.Proxy {
		estimate.members = len(byMember)
		if cluster.Leader != 0 && byMember[cluster.Leader] == nil {
			estimate.members++
		}
		estimate.doubts = append(estimate.doubts, "A proxy hides the list of members, so only those that answered were counted.")
	}
	if cluster.Leader == 0 && estimate.members > 1 {
		estimate.doubts = append(estimate.doubts, "etcd does not tell this user who leads, so the peers' round trip may be up to twice the estimate.")
	}
	var rtts, peerRTTs, fsyncs, commits []time.Duration
	for member, times := range byMember {
		if slices.ContainsFunc(times[:], func(kind []time.Duration) bool { return len(kind) == 0 }) {
			continue
		}
		// The lower quartile leaves out the requests that had to wait for something else.
		read, confirmed, written := quantile(times[serializableRead], 0.25), quantile(times[linearizableRead], 0.25), quantile(times[loggedWrite], 0.25)
		peerRTT := max(confirmed-read, 0)
		if member != cluster.Leader { // a follower has to ask the leader first
			peerRTT /= 2
		}
		rtts, peerRTTs, fsyncs = append(rtts, read), append(peerRTTs, peerRTT), append(fsyncs, max(written-confirmed, 0))
		commits = append(commits, times[loggedWrite]...)
	}
	if len(rtts) == 0 {
		return delays{}, errors.New("no member answered all three kinds of request; give the endpoint of a single member")
	}
	estimate.rtt, estimate.fsync, estimate.commit = quantile(rtts, 0.5), quantile(fsyncs, 0.5), quantile(commits, 0.5)
	if estimate.members > 1 {
		estimate.peerRTT = quantile(peerRTTs, 0.5)
	}
	return estimate, nil
}

// timeRequests sorts the times by the member that answered, which a client or a proxy picks in turn.
// The kinds come in a random order, or each might always go to the same member.
func timeRequests(ctx context.Context, sandbox *lab.Sandbox, random *rand.Rand) (map[uint64]*requestTimes, error) {
	client, err := sandbox.Connect()
	if err != nil {
		return nil, err
	}
	lease, err := client.Grant(ctx, probeKeyTTL)
	if err != nil {
		return nil, err
	}
	byMember := map[uint64]*requestTimes{}
	for sent, start := 0, time.Now(); sent < leastProbeRequests || sent < probeRequests && time.Since(start) < probeTime; {
		for _, kind := range random.Perm(requestKinds) {
			sent++
			unread := sandbox.Prefix + strconv.Itoa(sent) // a proxy would answer a second read from its cache
			op := [...]clientv3.Op{
				serializableRead: clientv3.OpGet(unread, clientv3.WithSerializable()),
				linearizableRead: clientv3.OpGet(unread),
				loggedWrite:      clientv3.OpPut(sandbox.Prefix, "", clientv3.WithLease(lease.ID)),
			}[kind]
			began := time.Now()
			reply, err := client.Do(ctx, op)
			took := time.Since(began)
			if err != nil {
				return nil, err
			}
			member := headerOf(reply).GetMemberId()
			if byMember[member] == nil {
				byMember[member] = new(requestTimes)
			}
			byMember[member][kind] = append(byMember[member][kind], took)
		}
	}
	return byMember, nil
}

func headerOf(reply clientv3.OpResponse) *pb.ResponseHeader {
	if put := reply.Put(); put != nil {
		return put.Header
	}
	return reply.Get().Header
}

func quantile(times []time.Duration, q float64) time.Duration {
	return slices.Sorted(slices.Values(times))[int(q*float64(len(times)))]
}
