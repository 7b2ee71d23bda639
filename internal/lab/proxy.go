package lab

import (
	"context"
	"os"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdmain"

	"github.com/etcdlab/etcdlab/internal/lab/proc"
)

// StartProxy starts an "etcd grpc-proxy" in front of a cluster that the lab started, and returns its
// endpoint once it serves. The proxy reaches the cluster via the given endpoints, or directly if
// there are none. It ends with the lab.
func (l *Lab) StartProxy(ctx context.Context, via ...string) (endpoint string, err error) {
	if !l.config.ours() {
		return "", ErrNotOurs
	}
	if len(via) == 0 {
		via = l.endpoints
	}
	if endpoint, err = FreeAddress(); err != nil {
		return "", err
	}
	words := []string{"grpc-proxy", "start", "--endpoints", strings.Join(via, ","), "--listen-addr", endpoint, "--advertise-client-url", endpoint}
	args := append([]string{l.config.EtcdBin}, words...)
	if l.config.EtcdBin == "" {
		if args, err = ChildArgs("proxy", strings.Join(words, " ")); err != nil {
			return "", err
		}
	}
	proxy, err := l.workspace.Start(proc.Command{Name: "etcd grpc-proxy", Args: args})
	if err != nil {
		return "", err
	}
	l.mu.Lock()
	l.proxies = append(l.proxies, proxy)
	l.mu.Unlock()
	probe := access{ConfigSpec: clientv3.ConfigSpec{Endpoints: []string{endpoint}}}
	return endpoint, l.poll(ctx, "the proxy does not serve", func(ctx context.Context) (bool, error) {
		if proxy.Ended() {
			return false, proxy.Wait()
		}
		return probe.answers(ctx, probeLimit), nil
	})
}

// runProxy is the child's side. etcd's own main reads the command line, and exits the process.
func runProxy(words string) error {
	os.Args = append([]string{"etcd"}, strings.Fields(words)...)
	etcdmain.Main(os.Args)
	return nil
}
