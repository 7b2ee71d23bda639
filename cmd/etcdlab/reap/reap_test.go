package reap

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/leasefile"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/session"
)

func (h *host) grant() clientv3.LeaseID {
	return must.Get(h.client.Grant(labtest.Context(h), int64(ttl/time.Second))).ID
}

func (h *host) path(name string) string { return filepath.Join(h.dir, name) }

func (h *host) files() []string { return must.Get(filepath.Glob(h.path("*"))) }

// own writes a lease file as a program in any language would. Closing it stands for that program's death.
func (h *host) own(name string, lease clientv3.LeaseID, more ...string) *os.File {
	file := must.Get(os.CreateTemp(h.dir, "draft"))
	h.Cleanup(func() { _ = file.Close() })
	must.Do(syscall.Flock(int(file.Fd()), syscall.LOCK_EX))
	must.Get(fmt.Fprintf(file, "%x\n%s", int64(lease), strings.Join(more, "\n")))
	must.Do(os.Rename(file.Name(), h.path(name)))
	return file
}

// settle returns once the reaper has dealt with a death that came after all that has happened so far.
func (h *host) settle() {
	h.Helper()
	lease := h.grant()
	must.Do(h.own(fmt.Sprintf("%x.lease", lease), lease).Close())
	h.awaitRevoked(lease)
}

func (h *host) expectSpared(lease clientv3.LeaseID) {
	h.Helper()
	h.settle()
	if h.settle(); !h.alive(lease) {
		h.Fatalf("the lease was revoked:\n%s", *h.log.Load())
	}
}

func TestDoubtfulFilesGetNoLeaseRevoked(t *testing.T) {
	t.Parallel()
	write := func(h *host, name, text string) { must.Do(os.WriteFile(h.path(name), []byte(text), 0o600)) }
	for name, hazard := range map[string]func(*host, clientv3.LeaseID){
		"locked":          func(h *host, id clientv3.LeaseID) { h.own("a.lease", id) },
		"not yet renamed": func(h *host, id clientv3.LeaseID) { write(h, "a.new", fmt.Sprintf("%x\n", id)) },
		"empty or garbled": func(h *host, id clientv3.LeaseID) {
			write(h, "a.lease", "")
			write(h, "b.lease", fmt.Sprintf("%x and more\n", id))
			h.awaitLog("not a lease ID")
		},
		"deleted, then closed": func(h *host, id clientv3.LeaseID) {
			file := h.own("a.lease", id)
			h.settle()
			must.Do(os.Remove(h.path("a.lease")))
			must.Do(file.Close())
		},
		"replaced by its owner": func(h *host, id clientv3.LeaseID) {
			old := h.own("a.lease", id)
			h.settle()
			h.own("a.lease", id)
			must.Do(old.Close())
		},
		"replaced by an unlocked copy": func(h *host, id clientv3.LeaseID) {
			h.own("a.lease", id)
			h.settle()
			must.Do(h.own("a.lease", id).Close())
		},
		"shared with a living process": func(h *host, id clientv3.LeaseID) {
			h.own("a.lease", id)
			must.Do(h.own("b.lease", id).Close())
		},
		"of another cluster": func(h *host, id clientv3.LeaseID) {
			must.Do(h.own("a.lease", id, "cluster 1").Close())
			h.awaitLog("another cluster")
			must.Get(os.Stat(h.path("a.lease")))
		},
		"from another host": func(h *host, id clientv3.LeaseID) {
			must.Do(h.own("a.lease", id, "origin elsewhere/1").Close())
			h.awaitLog("left to expire")
		},
		"locked with fcntl": func(h *host, id clientv3.LeaseID) {
			write(h, "a.new", fmt.Sprintf("%x\n", id))
			h.holder(asFcntl)
			must.Do(os.Rename(h.path("a.new"), h.path("a.lease")))
			if runtime.GOOS == "linux" {
				h.awaitLog("an fcntl lock")
			}
			must.Do(leasefile.Folder(h.dir).Sweep(h.Context(), h.client))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHost(t)
			h.reap(0)
			lease := h.grant()
			hazard(h, lease)
			h.expectSpared(lease)
		})
	}
}

func TestFileThatMayShareAnyLeaseStopsAllReaping(t *testing.T) {
	t.Parallel()
	for name, hazard := range map[string]func(*host, clientv3.LeaseID){
		"a link": func(h *host, id clientv3.LeaseID) {
			must.Do(h.own("target", id).Close())
			must.Do(os.Symlink("target", h.path("a.lease")))
		},
		"a pipe":             func(h *host, _ clientv3.LeaseID) { must.Do(syscall.Mkfifo(h.path("a.lease"), 0o600)) },
		"locked and garbled": func(h *host, _ clientv3.LeaseID) { h.own("a.lease", clientv3.NoLease) },
		"writable by others": func(h *host, id clientv3.LeaseID) {
			must.Do(h.own("a.lease", id).Close())
			must.Do(os.Chmod(h.dir, 0o755))
			must.Do(os.Chmod(h.path("a.lease"), 0o666))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHost(t)
			lease := h.grant()
			hazard(h, lease)
			must.Do(syscall.Flock(int(h.own("b.lease", lease).Fd()), syscall.LOCK_UN))
			if err := leasefile.Folder(h.dir).Sweep(t.Context(), h.client); !strings.Contains(fmt.Sprint(err), "a.lease") {
				t.Errorf("the sweep ended with %v", err)
			}
			h.reap(0)
			if h.awaitLog("may share any lease"); !h.alive(lease) {
				t.Error("the lease was revoked")
			}
		})
	}
}

func TestFolderThatCannotBeTrustedIsRefused(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	stopped := h.reap(0)
	h.settle()
	must.Do(os.Chmod(h.dir, 0o777))
	if err := <-stopped; !strings.Contains(fmt.Sprint(err), "others can write") {
		t.Errorf("the reaper ended with %v", err)
	}
	refusals := map[string]string{h.dir: "others can write"}
	if runtime.GOOS == "linux" { // Like a network file system, it is not among those that are known to be safe.
		refusals["/proc"] = "not on a known local file system"
	}
	if theirs := t.TempDir(); os.Chown(theirs, os.Geteuid()+1, -1) == nil {
		refusals[theirs] = "belongs to user"
	}
	for dir, want := range refusals {
		if _, err := session.NewKeeperWith(h.client, session.WithLeaseDir(dir)).Open(t.Context(), ttl); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v, want %q", dir, err, want)
		}
	}
}

func TestHolderIsReapedOnlyOnceItAndItsChildAreGone(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.reap(0)
	h.reap(0)
	p := h.holder(asParent)
	p.freeze(true)
	h.expectSpared(p.leaseID())
	p.kill()
	h.expectSpared(p.leaseID())
	must.Do(p.input.Close())
	h.awaitRevoked(p.leaseID())
	labtest.Eventually(t, "the files are removed", func() bool { return len(h.files()) == 0 })
}

func TestKeeperFreesItsDeadPredecessorAndNobodyElse(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	first := h.holder(asHolder)
	// Its file is replaced by a copy, as an editor or a restore would do it.
	path := h.files()[0]
	text := must.Get(os.ReadFile(path))
	must.Do(os.Rename(path, path+"~"))
	must.Do(os.WriteFile(path, text, 0o600))
	second := h.start(asHolder)
	labtest.Eventually(t, "the second has a session", func() bool { return second.leaseID() != 0 })
	if !h.alive(first.leaseID()) {
		t.Fatal("a living holder was reaped")
	}
	must.Do(os.Rename(path+"~", path))
	first.kill()
	third := h.start(asHolder)
	labtest.Eventually(t, "the second holds", second.holds.Load)
	if err := h.judge([]*process{second, third}); err != nil {
		t.Error(err)
	}
}

func TestClosingASessionRemovesItsFileAndClosingAKeeperRevokesNothing(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	keeper := session.NewKeeperWith(h.client, session.WithLeaseDir(h.dir))
	must.Do(must.Get(keeper.Open(t.Context(), ttl)).Close(t.Context()))
	if left := h.files(); len(left) > 0 {
		t.Errorf("left %v", left)
	}
	h.reap(0)
	lease := must.Get(keeper.Open(t.Context(), ttl)).Lease()
	keeper.Close()
	runtime.GC()
	h.expectSpared(lease)
}

func TestReaperCatchesUpWaitsOutAnOutageAndFollowsANewFolder(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	link := must.Get(labtest.Sandbox(t).Link())
	link.Refuse()
	lease := h.grant()
	must.Do(h.own("a.lease", lease).Close())
	h.endpoint = link.Endpoints()[0]
	h.reap(0)
	labtest.Eventually(t, "the reaper has tried", func() bool { return len(link.Refused()) > 0 })
	must.Get(os.Stat(h.path("a.lease")))
	link.Resume()
	h.awaitRevoked(lease)
	must.Do(os.RemoveAll(h.dir))
	must.Do(os.Mkdir(h.dir, 0o700))
	h.settle()
}

// awaitReaperAt returns once the reaper has locked a dead owner's file, or has removed it.
func (h *host) awaitReaperAt(name string) {
	labtest.Eventually(h, "the reaper has the lock", func() bool {
		f, err := leasefile.Folder(h.dir).Open(name)
		if err != nil {
			return true
		}
		defer f.Close()
		return !f.TryLock()
	})
}

func TestDelayIsKeptAlsoByAHolderThatRestarts(t *testing.T) {
	t.Parallel()
	const delay = time.Second
	h := newHost(t)
	h.reap(delay)
	lease := h.grant()
	file := h.own("a.lease", lease)
	died := time.Now()
	must.Do(syscall.Flock(int(file.Fd()), syscall.LOCK_UN)) // After a close, a child that another test is starting might still have it.
	h.awaitReaperAt("a.lease")
	must.Do(leasefile.Folder(h.dir).Sweep(t.Context(), h.client))
	if h.awaitRevoked(lease); time.Since(died) < delay {
		t.Errorf("revoked after %v", time.Since(died))
	}
}

func TestFileThatComesDuringTheDelaySavesItsLease(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	lease := h.grant()
	h.own("b.new", lease)
	must.Do(syscall.Flock(int(h.own("a.lease", lease).Fd()), syscall.LOCK_UN))
	h.reap(2 * time.Second)
	h.awaitReaperAt("a.lease")
	must.Do(os.Rename(h.path("b.new"), h.path("b.lease")))
	if h.awaitLog("another file of its lease"); !h.alive(lease) {
		t.Error("the lease was revoked")
	}
}

// BenchmarkThousandFiles reports what a reaper uses while nothing dies, and how long it takes when all do.
func BenchmarkThousandFiles(b *testing.B) {
	const files, idle = 1000, 5 * time.Second
	h := newHost(b)
	for b.Loop() {
		var owned []io.Closer
		var leases []clientv3.LeaseID
		for i := range files {
			leases = append(leases, h.grant())
			owned = append(owned, h.own(fmt.Sprint(i, ".lease"), leases[i]))
		}
		p := h.start(asReaper)
		h.settle()
		time.Sleep(idle) // The threads settle down.
		before := cpuTime(b, p.Process.Pid)
		time.Sleep(idle)
		b.ReportMetric(100*float64(cpuTime(b, p.Process.Pid)-before)/float64(idle), "idle-cpu-%")
		died := time.Now()
		for _, file := range owned {
			must.Do(file.Close())
		}
		labtest.Eventually(b, "all are reaped", func() bool { return len(h.files()) == 0 })
		b.ReportMetric(time.Since(died).Seconds(), "s-to-reap-all")
		for _, lease := range leases {
			h.awaitRevoked(lease)
		}
		p.kill()
		b.ReportMetric(float64(p.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024, "peak-MiB")
	}
}

func cpuTime(b *testing.B, pid int) (total time.Duration) {
	threads := must.Get(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid)))
	if len(threads) == 0 {
		b.Skip("needs Linux's scheduler statistics")
	}
	for _, thread := range threads {
		var ran time.Duration
		must.Get(fmt.Sscan(string(must.Get(os.ReadFile(thread))), &ran))
		total += ran
	}
	return total
}
