package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

// relay joins a connection to an etcd on loopback, until either hangs up.
func relay(client net.Conn, etcd string) {
	defer client.Close()
	if server, err := net.Dial("tcp", etcd); err == nil {
		go func() {
			defer server.Close()
			_, _ = io.Copy(server, client)
		}()
		_, _ = io.Copy(client, server)
	}
}

// socketTo returns the path of a Unix socket that leads to an etcd.
func socketTo(t *testing.T, name, etcd string) string {
	path := filepath.Join(shortTempDir(t), name)
	listener := must.Get(net.Listen("unix", path))
	context.AfterFunc(t.Context(), func() { _ = listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client, etcd)
		}
	}()
	return path
}

// expectEveryRouteWorks runs a command for each way in which etcdlab connects: by a plain client, by
// the lab's, as a worker, and through a driver's link.
func expectEveryRouteWorks(t *testing.T, env []string, target ...string) {
	var running []*program
	for _, args := range [][]string{
		{"status", "team/free"},
		{"lock", "team/" + t.Name(), "--", "true"},
		slices.Concat(shortRun, []string{"--lock=queue", "--workers=1", "--run", strings.ReplaceAll(t.Name(), "/", "-")}),
		slices.Concat(shortRun, []string{"--driver", ourDriver("queue")}),
	} {
		at := slices.IndexFunc(append(args, "-"), func(word string) bool { return strings.HasPrefix(word, "-") })
		running = append(running, startCommand(t, shortTempDir(t), slices.Concat([]string{"env"}, env, []string{programFor(nil)}, args[:at], target, args[at:])))
	}
	for _, p := range running {
		p.expect(exitOK)
	}
}

func TestEveryCommandReachesEtcdThroughTheProxyOfTheEnvironment(t *testing.T) {
	t.Parallel()
	const name = "etcd.invalid:2379" // Only the proxy knows it.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Host != name || r.Header.Get("Proxy-Authorization") != "Basic YW5uOnNlY3JldA==" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		client, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		relay(client, labtest.Shared().Endpoints()[0])
	}))
	t.Cleanup(proxy.Close)
	through := func(user string) []string {
		return []string{"NO_PROXY=", "no_proxy=", "HTTPS_PROXY=http://" + user + "@" + proxy.Listener.Addr().String()}
	}
	expectEveryRouteWorks(t, through("ann:secret"), "--endpoints", name)
	startCommand(t, shortTempDir(t), slices.Concat([]string{"env"}, through("ann:wrong"), []string{programFor(nil), "probe", "--endpoints", name})).
		expect(exitInconclusive, "HTTPS_PROXY", "status 407")
}

func TestEveryCommandReachesEtcdOnAUnixSocket(t *testing.T) {
	t.Parallel()
	socket := socketTo(t, "etcd.sock", labtest.Shared().Endpoints()[0])
	expectEveryRouteWorks(t, nil, "--endpoints", "unix://"+socket)
	relative := must.Get(filepath.Rel(must.Get(os.Getwd()), socket))
	start(t, "status", "free", "--endpoints", "unix://"+relative).expect(exitOK)
	start(t, "probe", "--endpoints", "unix://"+socket+".missing").expect(exitInconclusive, "cannot connect")
}

func socketWithTLSIsCheckedAgainstItsName(t *testing.T, etcd secured) {
	_, port, _ := strings.Cut(etcd.endpoint, ":")
	via := func(name string) []string {
		return slices.Concat(shortRun, []string{"--lock=queue", "--endpoints=unixs://" + socketTo(t, name, "127.0.0.1:"+port)}, etcd.as("worker")[1:])
	}
	start(t, via("localhost:0")...).expect(exitOK)
	start(t, via("stranger")...).expect(exitInconclusive, "for another name")
}
