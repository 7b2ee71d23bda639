package discovery_test

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/discovery"
	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/session"
)

// service is a name at a sandbox, with a client that no fault touches.
type service struct {
	t       *testing.T
	ctx     context.Context
	sandbox *lab.Sandbox
	client  *clientv3.Client
	name    string
}

func newService(t *testing.T, l *lab.Lab, options ...lab.Option) service {
	sandbox := labtest.SandboxOn(t, l)
	return service{t, labtest.Context(t), sandbox, labtest.Client(t, sandbox, options...), sandbox.Prefix + "api"}
}

func (s service) register(addr string, ttl time.Duration, options ...lab.Option) *discovery.Registration {
	keeper := session.NewKeeper(labtest.Client(s.t, s.sandbox, options...))
	return must.Get(discovery.Register(s.ctx, keeper, s.name, discovery.Instance{Addr: addr}, ttl))
}

func (s service) keys() *clientv3.GetResponse {
	return must.Get(s.client.Get(s.ctx, s.name+"/", clientv3.WithPrefix()))
}

func valueOf(addr string) string { return fmt.Sprintf(`{"Addr":%q}`, addr) }

// follower records every set that it is given, as its addresses with spaces between.
type follower struct {
	t    *testing.T
	mu   sync.Mutex
	sets []string
}

func (s service) follow(options ...lab.Option) *follower {
	return s.followOn(labtest.Client(s.t, s.sandbox, options...))
}

func (s service) followOn(client *clientv3.Client) *follower {
	f := &follower{t: s.t}
	go func() {
		for instances, err := range discovery.Follow(s.ctx, client, s.name) {
			if err == nil {
				f.mu.Lock()
				f.sets = append(f.sets, addresses(instances))
				f.mu.Unlock()
			}
		}
	}()
	return f
}

func addresses(instances []discovery.Instance) string {
	var all []string
	for _, instance := range instances {
		all = append(all, instance.Addr)
	}
	return strings.Join(all, " ")
}

func (f *follower) seen() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.sets)
}

func (f *follower) await(want string) {
	f.t.Helper()
	labtest.Eventually(f.t, fmt.Sprintf("the follower has %q", want), func() bool {
		seen := f.seen()
		return len(seen) > 0 && seen[len(seen)-1] == want
	})
}

func (f *follower) expectSeen(want ...string) {
	f.t.Helper()
	f.await(want[len(want)-1])
	if seen := f.seen(); !slices.Equal(seen, want) {
		f.t.Errorf("the follower saw %q, want %q", seen, want)
	}
}

func TestInstancesComeAndGo(t *testing.T) {
	t.Parallel()
	s := newService(t, labtest.Shared())
	f := s.follow()
	f.await("")
	b := s.register("b", libtest.LongTTL)
	f.await("b")
	s.register("a", libtest.LongTTL)
	f.await("a b")
	libtest.Is(t, b.Err(), nil)

	lease := clientv3.LeaseID(0)
	for _, kv := range s.keys().Kvs {
		if strings.Contains(string(kv.Value), `"b"`) {
			lease = clientv3.LeaseID(kv.Lease)
		}
	}
	libtest.Is(t, b.Close(s.ctx), nil)
	if s.keys().Count != 1 || lease == 0 || must.Get(s.client.TimeToLive(s.ctx, lease)).TTL != -1 {
		t.Error("Close returned before the key and its lease were gone")
	}
	libtest.Is(t, b.Close(s.ctx), nil)
	libtest.Is(t, b.Err(), discovery.ErrWithdrawn)
	f.expectSeen("", "b", "a b", "a")
}

func TestFollowerSeesOnlyItsOwnService(t *testing.T) {
	t.Parallel()
	s := newService(t, labtest.Shared())
	strangers := func() {
		for key, value := range map[string]string{
			"": valueOf("bare"), "2/x": valueOf("sibling"), "/v2/x": valueOf("nested"),
			"/lock": "", "/note": "text", "/config": `{"Port":1}`,
		} {
			must.Get(s.client.Put(s.ctx, s.name+key, value))
		}
	}
	strangers()
	f := s.follow()
	f.await("")
	strangers()
	s.register("a", libtest.LongTTL)
	f.expectSeen("", "a")
}

func TestRestartAtTheSameAddress(t *testing.T) {
	t.Parallel()
	s := newService(t, labtest.Shared())
	keeper := session.NewKeeper(s.client)
	version := func(v string) *discovery.Registration {
		return must.Get(discovery.Register(s.ctx, keeper, s.name, discovery.Instance{Addr: "a", Metadata: json.RawMessage(v)}, libtest.LongTTL))
	}
	old := version("1")
	version("2")
	for range 2 {
		for instances, err := range discovery.Follow(s.ctx, s.client, s.name) {
			if err != nil || len(instances) != 1 || string(instances[0].Metadata) != "2" {
				t.Errorf("got %s and error %v, want the newer instance alone", instances, err)
			}
			break
		}
		libtest.Is(t, old.Close(s.ctx), nil)
	}
}

func TestTransactionIsSeenWhole(t *testing.T) {
	t.Parallel()
	s := newService(t, labtest.Shared())
	must.Get(s.client.Put(s.ctx, s.name+"/1", valueOf("a")))
	f := s.follow()
	f.await("a")
	must.Get(s.client.Txn(s.ctx).Then(clientv3.OpDelete(s.name+"/1"), clientv3.OpPut(s.name+"/2", valueOf("b"))).Commit())
	f.expectSeen("a", "b")
}

func TestSlowReaderSkipsToTheLatest(t *testing.T) {
	t.Parallel()
	s := newService(t, labtest.Shared())
	next, stop := iter.Pull2(discovery.Follow(s.ctx, s.client, s.name))
	defer stop()
	_, err, _ := next()
	libtest.Is(t, err, nil)
	const changes = 200
	for i := range changes {
		must.Get(s.client.Put(s.ctx, s.name+"/1", valueOf(fmt.Sprint(i))))
	}
	for reads, got := 0, ""; got != fmt.Sprint(changes-1); reads++ {
		instances, err, _ := next()
		libtest.Is(t, err, nil)
		if got = addresses(instances); got == "0" || reads > changes/2 {
			t.Fatalf("read %d gave %q: the changes were queued", reads, got)
		}
	}
}

func TestFollowEndsWithItsContextOrClient(t *testing.T) {
	t.Parallel()
	s := newService(t, labtest.Shared())
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	lastError := func(ctx context.Context, end func()) (last error) {
		for _, last = range discovery.Follow(ctx, s.client, s.name) {
			end()
		}
		return last
	}
	libtest.Is(t, lastError(ctx, cancel), context.Canceled)
	libtest.Is(t, lastError(s.ctx, func() { _ = s.client.Close() }), context.Canceled)
}

func TestBadArgumentsAreNamed(t *testing.T) {
	t.Parallel()
	s := newService(t, labtest.Shared())
	keeper := session.NewKeeper(s.client)
	register := func(name string, instance discovery.Instance, ttl time.Duration) error {
		_, err := discovery.Register(s.ctx, keeper, name, instance, ttl)
		return err
	}
	var following error
	for _, err := range discovery.Follow(s.ctx, s.client, "") {
		following = err
	}
	for want, err := range map[string]error{
		"name is empty":           register("", discovery.Instance{Addr: "a"}, libtest.LongTTL),
		"service's name is empty": following,
		"address is empty":        register(s.name, discovery.Instance{}, libtest.LongTTL),
		"not JSON":                register(s.name, discovery.Instance{Addr: "a", Metadata: []byte("zone=1")}, libtest.LongTTL),
		"whole number of seconds": register(s.name, discovery.Instance{Addr: "a"}, 10),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
	}
}
