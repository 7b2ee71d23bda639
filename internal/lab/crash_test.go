package lab_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

// limited returns a program that runs etcd under a ulimit.
func limited(t *testing.T, etcdBin, limit string) string {
	command := fmt.Sprintf(`'%s' "$@"`, etcdBin)
	if etcdBin == "" {
		command = fmt.Sprintf(`'%s' __child member "$2"`, must.Get(os.Executable()))
	}
	path := filepath.Join(t.TempDir(), "etcd")
	// A process that forked while the file was open would make it too busy to run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := os.WriteFile(path, fmt.Appendf(nil, "#!/bin/sh\nulimit %s\nexec %s\n", limit, command), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func expectCause(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), os.TempDir()+"/etcdlab-") {
		t.Errorf("got %v, want %q and no local path", err, want)
	}
}

func TestMemberThatCannotStartNamesTheLimit(t *testing.T) {
	onBothEtcds(t, func(t *testing.T, etcdBin string) {
		_, err := lab.Open(labtest.Context(t), lab.Config{EtcdBin: limited(t, etcdBin, "-f 1000"), Members: 3})
		expectCause(t, err, "raise ulimit -f")
		if etcdBin != "" { // the race detector itself needs far more address space
			_, err = lab.Open(labtest.Context(t), lab.Config{EtcdBin: limited(t, etcdBin, "-v 4000000")})
			expectCause(t, err, "raise ulimit -v")
		}
	})
}

func TestMemberOutOfDescriptorsNamesTheLimit(t *testing.T) {
	t.Parallel()
	needsLinux(t)
	l := labtest.Open(t, lab.Config{EtcdBin: limited(t, "", "-n 200")})
	for range 200 {
		defer must.Get(net.Dial("tcp", l.Endpoints()[0])).Close()
	}
	must.Get(await.Receive(labtest.Context(t), l.Healthy().Done()))
	expectCause(t, context.Cause(l.Healthy()), "raise ulimit -n")
}

func TestLabGivesUpWhenOneOfThreeIsKilledByOthers(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, 3)
	if err := syscall.Kill(l.Members()[2].PID(), syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	must.Get(await.Receive(labtest.Context(t), l.Healthy().Done()))
	expectCause(t, context.Cause(l.Healthy()), "when memory runs out")
}
