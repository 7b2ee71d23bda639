package discovery_test

import (
	"net"
	"testing"

	"go.etcd.io/etcd/client/v3/naming/endpoints"
	"go.etcd.io/etcd/client/v3/naming/resolver"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"

	"github.com/etcdlab/etcdlab/discovery"
	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

// serve starts a gRPC server, and returns its address.
func serve(t *testing.T) string {
	listener, server := must.Get(net.Listen("tcp", "127.0.0.1:0")), grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func TestStockResolverFindsOurInstances(t *testing.T) {
	t.Parallel()
	s := newService(t, labtest.Shared())
	conn := must.Get(grpc.NewClient("etcd:///"+s.name,
		grpc.WithResolvers(must.Get(resolver.NewBuilder(s.client))), grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	for range 2 {
		addr := serve(t)
		registration := s.register(addr, libtest.LongTTL)
		labtest.Eventually(t, "calls go to the one instance that is listed", func() bool {
			var answered peer.Peer
			_, err := grpc_health_v1.NewHealthClient(conn).Check(s.ctx, &grpc_health_v1.HealthCheckRequest{}, grpc.Peer(&answered))
			return err == nil && answered.Addr.String() == addr
		})
		libtest.Is(t, registration.Close(s.ctx), nil)
	}
}

func TestFormatIsStocks(t *testing.T) {
	t.Parallel()
	s := newService(t, labtest.Shared())
	s.register("a", libtest.LongTTL)
	manager := must.Get(endpoints.NewManager(s.client, s.name))
	libtest.Is(t, manager.AddEndpoint(s.ctx, s.name+"/stock-a", endpoints.Endpoint{Addr: "a"}), nil)
	if kvs := s.keys().Kvs; string(kvs[0].Value) != string(kvs[1].Value) {
		t.Errorf("we store %s, and stock %s", kvs[0].Value, kvs[1].Value)
	}

	libtest.Is(t, manager.AddEndpoint(s.ctx, s.name+"/stock-b", endpoints.Endpoint{Addr: "b", Metadata: map[string]int{"zone": 1}}), nil)
	for got, err := range discovery.Follow(s.ctx, s.client, s.name) {
		if err != nil || addresses(got) != "a b" || got[0].Metadata != nil || string(got[1].Metadata) != `{"zone":1}` {
			t.Errorf("got %s and error %v", got, err)
		}
		break
	}
}
