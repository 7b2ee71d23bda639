package subject

import (
	"strings"
	"sync"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3election/v3electionpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3lock/v3lockpb"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
)

// Traffic is what the wire shows of a client. It assumes nothing about a subject's keys.
type Traffic struct {
	// Renewals holds the latest acknowledged renewal that nobody has received yet.
	Renewals await.Latest[Renewal]

	prefix string
	lease  atomic.Int64
	// answers counts the replies to key-value requests, and the calls that wait inside etcd.
	answers atomic.Int64
	// waitsInEtcd is set for a client of etcd's Lock or Campaign call, whose place in the queue does not show.
	waitsInEtcd atomic.Bool

	mu    sync.Mutex
	calls map[string]*openCalls
}

// Renewal is a renewal of one of a client's leases.
type Renewal struct {
	wire.Renewal
	Acknowledged clock.Instant
}

// openCalls are the calls to Acquire one name that have not returned.
type openCalls struct {
	count int
	since clock.Instant
	// puts are the revisions at which the client has written under that name meanwhile.
	puts []int64
}

func newTraffic(prefix string) *Traffic {
	return &Traffic{Renewals: await.NewLatest[Renewal](), prefix: prefix, calls: map[string]*openCalls{}}
}

// Lease returns the lease that the client was last seen to get or to use, or 0.
func (t *Traffic) Lease() clientv3.LeaseID { return clientv3.LeaseID(t.lease.Load()) }

func (t *Traffic) see(m wire.Message) error {
	switch m.Body.(type) {
	case *pb.TxnResponse, *pb.PutResponse, *pb.RangeResponse:
		for put := range m.Puts() {
			t.notePut(put, m.Sent)
		}
		t.answers.Add(1)
	case *v3lockpb.LockRequest, *v3electionpb.CampaignRequest:
		t.waitsInEtcd.Store(true)
		t.answers.Add(1)
	}
	if lease, granted := m.Granted(); granted {
		t.lease.Store(int64(lease))
	}
	if renewal, renewed := m.Renewed(); renewed {
		t.Renewals.Set(Renewal{renewal, clock.Now()})
	}
	return nil
}

func (t *Traffic) notePut(put wire.Put, sent clock.Instant) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// A client that polls may write again and again, but each call needs only its first put.
	if calls := t.callsFor(put.Key); calls != nil && sent >= calls.since && len(calls.puts) < calls.count {
		calls.puts = append(calls.puts, put.Revision)
	}
}

// callsFor finds the longest name in a key that the client is acquiring. A subject may also hash or
// escape the name, and then the key can only be for the one name that it is acquiring.
func (t *Traffic) callsFor(key string) *openCalls {
	start := strings.Index(key, t.prefix)
	if start < 0 && len(t.calls) == 1 {
		for _, calls := range t.calls {
			return calls
		}
	}
	for end := len(key); start >= 0 && end > start+len(t.prefix); end-- {
		if calls := t.calls[key[start:end]]; calls != nil {
			return calls
		}
	}
	return nil
}

func (t *Traffic) begin(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.calls[name] == nil {
		t.calls[name] = &openCalls{since: clock.Now()}
	}
	t.calls[name].count++
}

// end returns the revision at which the call that has just returned joined the queue, or 0.
func (t *Traffic) end(name string) (joined int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	calls := t.calls[name]
	if len(calls.puts) > 0 {
		joined, calls.puts = calls.puts[0], calls.puts[1:]
	}
	if calls.count--; calls.count == 0 {
		delete(t.calls, name)
	}
	return joined
}

// joined is end for a call that may still be waiting.
func (t *Traffic) joined(name string) (revision int64, open bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	calls := t.calls[name]
	if calls != nil && len(calls.puts) > 0 {
		revision = calls.puts[0]
	}
	return revision, calls != nil
}
