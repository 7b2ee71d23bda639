package session_test

import (
	"context"
	"expvar"
	"fmt"
	"log"
	"log/slog"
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

// The hook feeds any metrics library. This one counts with the standard library's expvar.
func ExampleWithHook() {
	ctx := context.Background()
	client := connect()
	defer client.Close()

	var losses expvar.Map
	counted := make(chan struct{})
	keeper := session.NewKeeperWith(client, session.WithLogger(slog.Default()), session.WithHook(func(e session.Event) {
		// A histogram of e.Duration by e.Kind would show waits, holds and renewals.
		if e.Kind == session.Ended && e.Err != nil {
			losses.Add(string(e.Cause), 1)
			close(counted)
		}
	}))
	defer keeper.Close()

	s, err := keeper.Open(ctx, 5*time.Second)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := client.Revoke(ctx, s.Lease()); err != nil {
		log.Fatal(err)
	}
	<-counted
	fmt.Println(losses.String())
	// Output: {"revoked": 1}
}
