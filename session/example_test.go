package session_test

import (
	"context"
	"fmt"
	"log"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/session"
)

func Example() {
	ctx := context.Background()
	client := connect()
	defer client.Close()
	keeper := session.NewKeeper(client)
	defer keeper.Close()

	s, err := keeper.Open(ctx, 10*time.Second)
	if err != nil {
		log.Fatal(err)
	}
	// The key lasts as long as the session.
	if _, err := client.Put(ctx, "workers/7", "ready", clientv3.WithLease(s.Lease())); err != nil {
		log.Fatal(err)
	}
	fmt.Println(s.TTL(), s.Err())

	if err := s.Close(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println(s.Err())
	// Output:
	// 10s <nil>
	// session closed
}
