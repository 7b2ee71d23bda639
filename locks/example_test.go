package locks_test

import (
	"context"
	"fmt"
	"log"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/locks"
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
	defer s.Close(ctx)

	held, err := locks.New(s, "jobs/nightly").Acquire(ctx)
	if err != nil {
		log.Fatal(err)
	}
	// The context stops the work if the lock may be lost; the comparison stops a write already on its way.
	resp, err := client.Txn(held.Context()).If(held.Fence()).Then(clientv3.OpPut("reports/latest", "done")).Commit()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("written:", resp.Succeeded)
	fmt.Println("released:", held.Release(ctx) == nil)
	// Output:
	// written: true
	// released: true
}

func ExampleGuard() {
	var guard locks.Guard
	write := func(who string, token locks.Token) {
		err := guard.Do(token, func() error {
			fmt.Println(who, "writes")
			return nil
		})
		if err != nil {
			fmt.Println(who, "is refused:", err)
		}
	}
	write("A", 18)
	write("B", 20) // A was paused past its TTL, and B took the lock
	write("A", 18)
	// Output:
	// A writes
	// B writes
	// A is refused: stale fencing token: 18 is below 20
}
