// Package labtest gives tests a real etcd.
package labtest

import (
	"context"
	"fmt"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/must"
)

// waitLimit bounds every wait. Only a failing test runs into it.
const waitLimit = time.Minute

// Server is the etcd program that the tests run on, for make test-versions. It is empty for the built-in etcd.
var Server = os.Getenv("ETCDLAB_TEST_SERVER")

var (
	started *lab.Lab
	shared  = sync.OnceValues(func() (_ *lab.Lab, err error) {
		started, err = lab.Open(context.Background(), lab.Config{EtcdBin: Server})
		return started, err
	})
)

// Main is the TestMain of every package that uses a lab, whose children are the test binary again.
// Each of after runs once the tests have passed and the shared etcd is gone.
func Main(m *testing.M, after ...func() error) {
	if UsePlainServer(); lab.IsChild() {
		exit(lab.RunChild())
	}
	code := m.Run()
	if started != nil {
		after = append([]func() error{started.Close}, after...)
	}
	for _, step := range after {
		if err := step(); err != nil && code == 0 {
			exit(err)
		}
	}
	os.Exit(code)
}

// UsePlainServer replaces this process, if it was started to be a member or a proxy, with the
// etcdlab that LABTEST_PLAIN names. The race detector makes etcd ten times slower, which starves
// the code that it is there to watch.
func UsePlainServer() {
	plain := os.Getenv("LABTEST_PLAIN")
	if part, _ := lab.ChildPart(); plain != "" && (part == "member" || part == "proxy") {
		exit(syscall.Exec(plain, os.Args, os.Environ()))
	}
}

func exit(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Shared returns the one-member etcd that a package's tests and examples share. They must not harm it.
func Shared() *lab.Lab {
	l, err := shared()
	if err != nil {
		panic(err)
	}
	return l
}

// Start returns a cluster of the test's own, whose members it may harm.
func Start(t testing.TB, members int) *lab.Lab {
	t.Helper()
	return Open(t, lab.Config{Members: members, Partitions: members > 1 && Server == ""})
}

// OlderEtcd returns the etcd program that ETCDLAB_TEST_ETCD names.
func OlderEtcd(t testing.TB) string {
	t.Helper()
	program := os.Getenv("ETCDLAB_TEST_ETCD")
	must.Have(t, program != "", "an older etcd in ETCDLAB_TEST_ETCD")
	return program
}

// Open returns a lab with the given settings, which is closed with the test.
func Open(t testing.TB, config lab.Config) *lab.Lab {
	t.Helper()
	if config.Partitions && Server != "" {
		t.Skip("only the built-in etcd can be cut off from its peers")
	}
	if config.EtcdBin == "" && len(config.Endpoints) == 0 {
		config.EtcdBin = Server
	}
	l, err := lab.Open(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := l.Close(); err != nil {
			t.Error(err)
		}
	})
	return l
}

// Sandbox returns a fresh sandbox on the shared etcd.
func Sandbox(t testing.TB) *lab.Sandbox { return SandboxOn(t, Shared()) }

// SandboxOn returns a fresh sandbox, which is closed with the test.
func SandboxOn(t testing.TB, l *lab.Lab) *lab.Sandbox {
	sandbox := l.NewSandbox(context.Background())
	t.Cleanup(func() { _ = sandbox.Close() }) // the test may have left etcd unable to tidy up
	return sandbox
}

// Client returns a client that is closed with the sandbox.
func Client(t testing.TB, sandbox *lab.Sandbox, options ...lab.Option) *clientv3.Client {
	t.Helper()
	client, err := sandbox.Connect(options...)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// Context returns a context that ends with the test, or when the test has evidently hung.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), waitLimit)
	t.Cleanup(cancel)
	return ctx
}

// Eventually waits until the condition is true.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitLimit); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
