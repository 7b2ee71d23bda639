package discovery_test

import (
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

func TestMain(m *testing.M) { libtest.Main(m) }

// connect stands for the examples' own way to get a client.
func connect() *clientv3.Client {
	return must.Get(clientv3.New(clientv3.Config{Endpoints: labtest.Shared().Endpoints()}))
}
