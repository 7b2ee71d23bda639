package lab

import (
	"context"
	"errors"
	"fmt"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Cluster describes the etcd that a lab works on.
type Cluster struct {
	// Version is empty if etcd tells it only to root, as early releases of 3.6 do.
	Version string
	// Members is 0 behind a proxy, which lists only itself.
	Members int
	Proxy   bool
	// Leader is the leading member's ID, or 0 if etcd does not tell it.
	Leader uint64
	TLS    bool
	// Auth is what clients prove themselves with: "password", "certificate" or nothing.
	Auth string
	// ID is set only for a cluster that the lab did not start.
	ID string
	// InMemory says that the members that the lab starts keep their data on a tmpfs or the like.
	InMemory bool
	// Asked is the lab's conditions, and Measured what each of their delays really adds. Timers are
	// not measured, and neither is PeerRTT in a cluster of one.
	Asked, Measured Conditions
}

// Describe asks the cluster what it is.
func (l *Lab) Describe(ctx context.Context) (Cluster, error) {
	ctx, cancel := context.WithTimeout(ctx, l.scale(firstAnswerLimit))
	defer cancel()
	list, err := l.admin.MemberList(ctx)
	if err != nil {
		return Cluster{}, l.explain(err)
	}
	said, err := askStatus(ctx, l.admin)
	if err != nil && !errors.Is(err, rpctypes.ErrPermissionDenied) {
		return Cluster{}, l.explain(err)
	}
	cluster := Cluster{Version: said.GetVersion(), Leader: said.GetLeader(), Proxy: fromProxy(list), TLS: l.config.Secure != nil, Asked: l.config.Conditions}
	if !cluster.Proxy {
		cluster.Members = len(list.Members)
	}
	if l.config.Auth != nil {
		cluster.Auth = "password"
	} else if cluster.TLS && l.config.Secure.Cert != "" {
		cluster.Auth = "certificate"
	}
	cluster.InMemory = l.config.ours() && inMemory(l.workspace.Folder)
	if l.clusterID != 0 {
		cluster.ID = fmt.Sprintf("%x", l.clusterID)
	}
	cluster.Measured, err = l.measureDelays(ctx)
	return cluster, err
}

// fromProxy reports whether "etcd grpc-proxy" made up a member list, without asking etcd.
func fromProxy(list *clientv3.MemberListResponse) bool { return list.Header == nil }

// askStatus is the client's own Status, except that it does not dial a new connection.
func askStatus(ctx context.Context, client *clientv3.Client) (*pb.StatusResponse, error) {
	said, err := clientv3.RetryMaintenanceClient(client, client.ActiveConnection()).Status(ctx, &pb.StatusRequest{})
	return said, rpctypes.Error(err)
}
