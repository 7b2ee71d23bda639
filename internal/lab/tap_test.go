package lab_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3lock/v3lockpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
	"github.com/etcdlab/etcdlab/internal/must"
)

// transcript is a hook that sums up each message in a line.
type transcript struct {
	prefix string
	mu     sync.Mutex
	lines  []string
	lease  clientv3.LeaseID
}

func (s *transcript) hook(m wire.Message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	line := string(m.Body.ProtoReflect().Descriptor().Name())
	if m.IsWrite() {
		line += " writes"
	}
	if lease, ok := m.Granted(); ok {
		s.lease = lease
	}
	if renewal, ok := m.Renewed(); ok && renewal.Lease == s.lease && renewal.Member != 0 && renewal.Sent != 0 {
		line += " renews"
	}
	for put := range m.Puts() {
		line += fmt.Sprintf(" %s leased=%t", strings.TrimPrefix(put.Key, s.prefix), put.Lease == s.lease && put.Revision > 0)
	}
	if m.Err() != nil {
		line += " " + status.Code(m.Err()).String()
	}
	if reply, ok := m.Body.(*pb.WatchResponse); ok {
		line += fmt.Sprint(" ", len(reply.Events))
	}
	s.lines = append(s.lines, line)
	return nil
}

func (s *transcript) expect(t *testing.T, want ...string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.lines, want) {
		t.Errorf("the hook saw\n%q, not\n%q", s.lines, want)
	}
}

// conversation is what each kind of client is made to say.
var conversation = []string{
	"LeaseGrantRequest", "LeaseGrantResponse",
	"TxnRequest writes", "TxnResponse key leased=true",
	"LeaseKeepAliveRequest", "LeaseKeepAliveResponse renews",
	"LeaseRevokeRequest", "Status NotFound",
	"WatchRequest", "WatchResponse 0", "WatchResponse 1",
}

// large takes several frames or chunks.
var large = strings.Repeat("v", 100<<10)

// eachTap runs a test with a Go client that is hooked through its interceptors, and again through a link.
func eachTap(t *testing.T, test func(*testing.T, *lab.Sandbox, func(wire.Hook) *clientv3.Client)) {
	t.Parallel()
	t.Run("client", func(t *testing.T) {
		sandbox := labtest.Sandbox(t)
		test(t, sandbox, func(hook wire.Hook) *clientv3.Client { return labtest.Client(t, sandbox, lab.Tap(hook)) })
	})
	t.Run("link", func(t *testing.T) {
		sandbox := labtest.Sandbox(t)
		test(t, sandbox, func(hook wire.Hook) *clientv3.Client {
			return labtest.Client(t, sandbox, lab.Via(tappedLink(t, sandbox, hook)))
		})
	})
}

// tappedLink returns the address of a link that must decode all that it carries.
func tappedLink(t *testing.T, sandbox *lab.Sandbox, hook wire.Hook) string {
	link := must.Get(sandbox.Link())
	link.Tap(hook)
	t.Cleanup(func() {
		if link.Opaque() || !link.Used() {
			t.Errorf("opaque: %t, used: %t", link.Opaque(), link.Used())
		}
	})
	return link.Endpoints()[0]
}

func TestTapShowsAGoClient(t *testing.T) {
	eachTap(t, func(t *testing.T, sandbox *lab.Sandbox, connect func(wire.Hook) *clientv3.Client) {
		ctx, key, seen := labtest.Context(t), sandbox.Prefix+"key", &transcript{prefix: sandbox.Prefix}
		client := connect(seen.hook)
		lease := must.Get(client.Grant(ctx, 60)).ID
		nested := clientv3.OpTxn(nil, []clientv3.Op{clientv3.OpPut(key, large, clientv3.WithLease(lease))}, nil)
		put := must.Get(client.Txn(ctx).If(clientv3.Compare(clientv3.Version(key), ">", 0)).Then(clientv3.OpPut(key+"-not", "")).Else(nested).Commit())
		must.Get(client.KeepAliveOnce(ctx, lease))
		if _, err := client.Revoke(ctx, 1); err == nil {
			t.Error("a missing lease was revoked")
		}
		<-client.Watch(ctx, key, clientv3.WithRev(put.Header.Revision))
		seen.expect(t, conversation...)
	})
}

func TestTapShowsTheLockServiceOnAnotherConnection(t *testing.T) {
	eachTap(t, func(t *testing.T, sandbox *lab.Sandbox, connect func(wire.Hook) *clientv3.Client) {
		ctx, seen := labtest.Context(t), &transcript{prefix: sandbox.Prefix}
		client := connect(seen.hook)
		lease := must.Get(client.Grant(ctx, 60)).ID
		conn := must.Get(client.Dial(client.Endpoints()[0]))
		defer conn.Close()
		must.Get(v3lockpb.NewLockClient(conn).Lock(ctx, &v3lockpb.LockRequest{Name: []byte(sandbox.Prefix + "lock"), Lease: int64(lease)}))
		seen.expect(t, "LeaseGrantRequest", "LeaseGrantResponse", "LockRequest writes", fmt.Sprintf("LockResponse lock/%x leased=true", lease))
	})
}

// holdAndLose checks that a hook has a put's request before etcd and its reply before the client, and can lose either.
func holdAndLose(t *testing.T, sandbox *lab.Sandbox, connect func(wire.Hook) (put func(value string) error)) {
	ctx, direct := labtest.Context(t), labtest.Client(t, sandbox)
	stored := func() string {
		if found := must.Get(direct.Get(ctx, sandbox.Prefix+"key")).Kvs; len(found) > 0 {
			return string(found[0].Value)
		}
		return ""
	}
	held, verdict, returned := make(chan struct{}), make(chan error), make(chan error, 1)
	put := connect(func(wire.Message) error {
		held <- struct{}{}
		return <-verdict
	})
	lose := errors.New("lost")
	for _, step := range []struct {
		value    string
		verdicts []error // on the request, and then on the reply
	}{{"lost request", []error{lose}}, {"lost reply", []error{nil, lose}}, {"delivered", []error{nil, nil}}} {
		go func() { returned <- put(step.value) }()
		for i, err := range step.verdicts {
			<-held
			if applied := stored() == step.value; applied != (i == 1) || len(returned) > 0 {
				t.Errorf("%s, message %d: applied: %t, returned: %t", step.value, i, applied, len(returned) > 0)
			}
			verdict <- err
		}
		if err := <-returned; (err == nil) != (step.value == "delivered") || stored() == "lost request" {
			t.Errorf("%s: the put returned %v, and etcd has %q", step.value, err, stored())
		}
	}
}

func TestHookHoldsAndLosesAGoClientsMessages(t *testing.T) {
	eachTap(t, func(t *testing.T, sandbox *lab.Sandbox, connect func(wire.Hook) *clientv3.Client) {
		holdAndLose(t, sandbox, func(hook wire.Hook) func(string) error {
			client := connect(hook)
			return func(value string) error {
				_, err := client.Put(labtest.Context(t), sandbox.Prefix+"key", value)
				if err != nil && status.Code(err) != codes.Unavailable {
					t.Errorf("a broken connection does not look like %v", err)
				}
				return err
			}
		})
	})
}

func TestWatchResumesAfterAHookBreaksItsStream(t *testing.T) {
	eachTap(t, func(t *testing.T, sandbox *lab.Sandbox, connect func(wire.Hook) *clientv3.Client) {
		ctx := labtest.Context(t)
		var requests, events atomic.Int64
		client := connect(func(m wire.Message) error {
			reply, _ := m.Body.(*pb.WatchResponse)
			if _, request := m.Body.(*pb.WatchRequest); request && requests.Add(1) == 1 || len(reply.GetEvents()) > 0 && events.Add(1) == 1 {
				return errors.New("lost")
			}
			return nil
		})
		put := must.Get(labtest.Client(t, sandbox).Put(ctx, sandbox.Prefix, ""))
		if reply := <-client.Watch(ctx, sandbox.Prefix, clientv3.WithRev(put.Header.Revision)); len(reply.Events) != 1 || requests.Load() != 3 {
			t.Errorf("%d events after %d requests: %v", len(reply.Events), requests.Load(), reply.Err())
		}
	})
}

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestTapShowsAClientOfTheGateway(t *testing.T) {
	t.Parallel()
	for name, adjust := range map[string]func(*http.Request){
		"plain":        func(*http.Request) {},
		"chunked":      func(r *http.Request) { r.ContentLength = -1 },
		"100-continue": func(r *http.Request) { r.Header.Set("Expect", "100-continue") },
		"v3beta":       func(r *http.Request) { r.URL.Path = strings.Replace(r.URL.Path, "v3", "v3beta", 1); r.Close = true },
	} {
		t.Run(name, func(t *testing.T) {
			ctx, sandbox := labtest.Context(t), labtest.Sandbox(t)
			key, seen := encoded(sandbox.Prefix+"key"), &transcript{prefix: sandbox.Prefix}
			base := "http://" + tappedLink(t, sandbox, seen.hook)
			post := func(path, format string, args ...any) io.ReadCloser {
				request := must.Get(http.NewRequestWithContext(ctx, http.MethodPost, base+"/v3/"+path, strings.NewReader(fmt.Sprintf(format, args...))))
				adjust(request)
				return must.Get(http.DefaultClient.Do(request)).Body
			}
			drain := func(body io.ReadCloser) { must.Get(io.ReadAll(body)); _ = body.Close() }
			drain(must.Get(http.Get(base + "/version")).Body)
			drain(post("lease/grant", `{"TTL": 5}`))
			drain(post("kv/txn", `{"success": [{"request_put": {"key": %q, "value": %q, "lease": "%d"}}]}`, key, encoded(large), seen.lease))
			drain(post("lease/keepalive", `{"ID": %d}`, seen.lease))
			drain(post("kv/lease/revoke", `{"ID": 1}`))
			watch := post("watch", `{"createRequest": {"key": %q}}`, key)
			defer watch.Close()
			lines := bufio.NewReader(watch)
			must.Get(lines.ReadString('\n'))
			must.Get(labtest.Client(t, sandbox).Revoke(ctx, seen.lease))
			must.Get(lines.ReadString('\n'))
			seen.expect(t, conversation...)
		})
	}
}

func TestHookHoldsAndLosesTheGatewaysMessages(t *testing.T) {
	t.Parallel()
	sandbox := labtest.Sandbox(t)
	holdAndLose(t, sandbox, func(hook wire.Hook) func(string) error {
		url := "http://" + tappedLink(t, sandbox, hook) + "/v3/kv/put"
		return func(value string) error {
			response, err := http.Post(url, "", bytes.NewReader(fmt.Appendf(nil, `{"key": %q, "value": %q}`, encoded(sandbox.Prefix+"key"), encoded(value))))
			if err == nil {
				defer response.Body.Close()
				_, err = io.ReadAll(response.Body)
			}
			return err
		}
	})
}

func TestTapShowsAPythonClient(t *testing.T) {
	t.Parallel()
	const python = "/usr/bin/python3"
	must.Have(t, exec.Command(python, "-c", "import etcd3").Run() == nil, "Debian's python3-etcd3")
	sandbox := labtest.Sandbox(t)
	seen := &transcript{prefix: sandbox.Prefix}
	host, port, _ := strings.Cut(tappedLink(t, sandbox, seen.hook), ":")
	out, err := exec.CommandContext(labtest.Context(t), python, "-c", `
import contextlib, etcd3, os, sys
client, key = etcd3.client(sys.argv[1], int(sys.argv[2])), sys.argv[3]
lease = client.lease(60)
client.transaction([], [client.transactions.put(key, "v" * 100000, lease)], [])
lease.refresh()
with contextlib.suppress(Exception):
    client.revoke_lease(1)
next(client.watch(key, start_revision=1)[0])
os._exit(0)`, host, port, sandbox.Prefix+"key").CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	must.Get(labtest.Client(t, sandbox).Revoke(labtest.Context(t), seen.lease))
	seen.expect(t, conversation...)
}

func TestTapPassesWhatItCannotDecode(t *testing.T) {
	t.Parallel()
	link, dial := echoLink(t)
	link.Tap(func(m wire.Message) error { return fmt.Errorf("the hook was shown %v", m.Body) })
	hello := new(bytes.Buffer)
	_ = tls.Client(recorder{Writer: hello}, &tls.Config{ServerName: "etcd"}).HandshakeContext(context.Background())
	for _, text := range []string{
		hello.String(),
		"GET nonsense\r\n\r\n" + large,
		"POST /v3/kv/put HTTP/1.1\r\nContent-Length: 9\r\n\r\n{nonsense" + large,
		"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + large,
	} {
		if err := bounce(dial(), text); err != nil || !link.Opaque() {
			t.Errorf("%.20q: %v, opaque: %t", text, err, link.Opaque())
		}
	}
}

// failFirstPut answers the first put with an error, after etcd has applied it.
func failFirstPut() wire.Hook {
	var failed atomic.Bool
	return func(m wire.Message) error {
		if m.Kind() == "put-ok" && !failed.Swap(true) {
			return rpctypes.ErrGRPCTimeout
		}
		return nil
	}
}

func TestHookAnswersAGoClientWithAnError(t *testing.T) {
	eachTap(t, func(t *testing.T, sandbox *lab.Sandbox, connect func(wire.Hook) *clientv3.Client) {
		client, ctx := connect(failFirstPut()), labtest.Context(t)
		events := client.Watch(ctx, sandbox.Prefix, clientv3.WithPrefix())
		if _, err := client.Put(ctx, sandbox.Prefix+"key", "applied"); !errors.Is(err, rpctypes.ErrTimeout) {
			t.Errorf("the put returned %v", err)
		}
		// The connection goes on, with its streams and with the headers of later calls.
		if _, err := client.Revoke(ctx, 1); !errors.Is(err, rpctypes.ErrLeaseNotFound) || len((<-events).Events) != 1 {
			t.Errorf("the next call returned %v", err)
		}
		if got := must.Get(client.Get(ctx, sandbox.Prefix+"key")); got.Count != 1 {
			t.Error("the put was not applied")
		}
	})
}

func TestHookAnswersAClientOfTheGatewayWithAnError(t *testing.T) {
	t.Parallel()
	sandbox := labtest.Sandbox(t)
	url := "http://" + tappedLink(t, sandbox, failFirstPut()) + "/v3/kv/put"
	for _, want := range []int{http.StatusServiceUnavailable, http.StatusOK} {
		response := must.Get(http.Post(url, "", strings.NewReader(fmt.Sprintf(`{"key": %q}`, encoded(sandbox.Prefix+"key")))))
		body := must.Get(io.ReadAll(response.Body))
		if _ = response.Body.Close(); response.StatusCode != want || bytes.Contains(body, []byte("timed out")) != (want != http.StatusOK) {
			t.Errorf("got %s with %s, want %d", response.Status, body, want)
		}
	}
}
