package tether

import (
	"context"
	"os"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/etcdlab/etcdlab/internal/client/connect"
	"github.com/etcdlab/etcdlab/internal/client/retry"
)

// A Lease is what the guard revokes if we die, once the whole family is known to be gone. It reaches the
// guard through their socket, so the password is in no argument, variable or file.
type Lease struct {
	ID   clientv3.LeaseID
	TTL  time.Duration
	Etcd clientv3.ConfigSpec
	// Env may name a proxy, or the system's certificates.
	Env []string
}

// revokeAfter connects while the family is being killed, and revokes once gone is closed. If it fails, the lease expires.
func (l *Lease) revokeAfter(gone <-chan struct{}) {
	if l == nil {
		return
	}
	for _, variable := range l.Env {
		name, value, _ := strings.Cut(variable, "=")
		_ = os.Setenv(name, value)
	}
	ctx, cancel := context.WithTimeout(context.Background(), l.TTL)
	defer cancel()
	config, err := clientv3.NewClientConfig(&l.Etcd, zap.NewNop())
	if err != nil {
		return
	}
	config.Context, config.Logger = ctx, zap.NewNop()
	client, err := clientv3.New(*config)
	if err != nil {
		return
	}
	defer client.Close()
	client.ActiveConnection().Connect()
	<-gone
	_, _ = retry.Send(ctx, client, func(ctx context.Context, via *connect.Route) (*clientv3.LeaseRevokeResponse, error) {
		return via.Revoke(ctx, l.ID)
	})
}
