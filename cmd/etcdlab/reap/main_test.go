package reap

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/etcdlab/etcdlab/internal/client/leasefile"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

// ttl outlasts every test, so a lease that goes was revoked.
const ttl = time.Hour

// The parts that the test binary plays. A parent is a holder that hands its work to a child.
const (
	asHolder = "holder"
	asParent = "parent"
	asReaper = "reaper"
	asFcntl  = "fcntl" // It takes the wrong kind of lock on the file a.new.
)

func TestMain(m *testing.M) {
	if len(os.Args) == 5 && os.Args[1][0] != '-' {
		play(os.Args[1], os.Args[2], os.Args[3], os.Args[4])
		return
	}
	labtest.Main(m)
}

// play lasts until its input ends.
func play(part, endpoint, dir, name string) {
	ctx := context.Background()
	go func() {
		if part == asFcntl {
			fd := must.Get(syscall.Open(dir+"/a.new", syscall.O_WRONLY, 0))
			must.Do(syscall.FcntlFlock(uintptr(fd), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}))
			fmt.Println("holds")
			return
		}
		if part == asReaper {
			must.Do(request(endpoint, dir, io.Discard).Run(ctx))
		}
		client := must.Get(request(endpoint, dir, io.Discard).Connect(ctx))
		s := must.Get(session.NewKeeperWith(client, session.WithLeaseDir(dir)).Open(ctx, ttl))
		fmt.Println(int64(s.Lease()))
		must.Get(locks.New(s, name).Acquire(ctx))
		if part == asParent {
			child := exec.Command("cat")
			child.Stdin = os.Stdin
			must.Do(child.Start())
		}
		fmt.Println("holds")
	}()
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func request(endpoint, dir string, log io.Writer) Request {
	return Request{
		Folder: must.Get(leasefile.OpenFolder(dir)), Log: slog.New(slog.NewTextHandler(log, nil)),
		Explain: func(err error) error { return err },
		Connect: func(context.Context) (*clientv3.Client, error) {
			return clientv3.New(clientv3.Config{Endpoints: []string{endpoint}, Logger: zap.NewNop()})
		},
	}
}

// host is a folder, and the etcd that its leases are of.
type host struct {
	testing.TB
	endpoint, dir, name string
	client              *clientv3.Client
	log                 atomic.Pointer[string]
}

func newHost(t testing.TB) *host {
	sandbox := labtest.Sandbox(t)
	h := &host{TB: t, endpoint: labtest.Shared().Endpoints()[0], dir: t.TempDir() + "/leases", name: sandbox.Prefix + "lock", client: labtest.Client(t, sandbox)}
	h.log.Store(new(string))
	must.Do(os.Mkdir(h.dir, 0o700))
	return h
}

// Write takes the log of a reaper, which writes one line at a time.
func (h *host) Write(line []byte) (int, error) {
	h.log.Store(new(*h.log.Load() + string(line)))
	return len(line), nil
}

func (h *host) awaitLog(text string) {
	h.Helper()
	labtest.Eventually(h, "the reaper says "+text, func() bool { return strings.Contains(*h.log.Load(), text) })
}

// reap runs a reaper in this process.
func (h *host) reap(delay time.Duration) <-chan error {
	r, done := request(h.endpoint, h.dir, h), make(chan error, 1)
	r.Delay = delay
	go func() { done <- r.Run(h.Context()) }()
	return done
}

func (h *host) alive(lease clientv3.LeaseID) bool {
	return must.Get(h.client.TimeToLive(labtest.Context(h), lease)).TTL > 0
}

func (h *host) awaitRevoked(lease clientv3.LeaseID) {
	h.Helper()
	labtest.Eventually(h, "the lease is revoked", func() bool { return !h.alive(lease) })
}

type process struct {
	*exec.Cmd
	input         *os.File
	lease         atomic.Int64
	holds, killed atomic.Bool
	frozen        bool
}

func (h *host) start(part string) *process {
	p := &process{Cmd: exec.CommandContext(h.Context(), must.Get(os.Executable()), part, h.endpoint, h.dir, h.name)}
	stdin, input, err := os.Pipe()
	must.Do(err)
	defer stdin.Close()
	p.Stdin, p.Stderr, p.input = stdin, os.Stderr, input
	lines := bufio.NewScanner(must.Get(p.StdoutPipe()))
	must.Do(p.Start())
	h.Cleanup(func() { _, _ = p.Wait(), input.Close() })
	go func() {
		for lease := int64(0); lines.Scan(); {
			if _, err := fmt.Sscan(lines.Text(), &lease); err == nil {
				p.lease.Store(lease)
			} else {
				p.holds.Store(true)
			}
		}
	}()
	return p
}

// holder returns once the process holds the lock.
func (h *host) holder(part string) *process {
	h.Helper()
	p := h.start(part)
	labtest.Eventually(h, "the process holds", p.holds.Load)
	return p
}

func (p *process) leaseID() clientv3.LeaseID { return clientv3.LeaseID(p.lease.Load()) }

func (p *process) kill() {
	p.killed.Store(true)
	_, _ = p.Process.Kill(), p.Wait()
}

func (p *process) freeze(frozen bool) {
	p.frozen = frozen
	_ = p.Process.Signal(map[bool]syscall.Signal{true: syscall.SIGSTOP, false: syscall.SIGCONT}[frozen])
}
