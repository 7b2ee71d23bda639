package discovery_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/etcdlab/etcdlab/discovery"
	"github.com/etcdlab/etcdlab/session"
)

func Example() {
	ctx := context.Background()
	client := connect()
	defer client.Close()
	keeper := session.NewKeeper(client)
	defer keeper.Close()

	registration, err := discovery.Register(ctx, keeper, "services/api", discovery.Instance{Addr: "api-1:8080"}, 10*time.Second)
	if err != nil {
		log.Fatal(err)
	}
	for instances, err := range discovery.Follow(ctx, client, "services/api") {
		if err != nil {
			log.Fatal(err)
		}
		if len(instances) == 0 {
			fmt.Println("no instances")
			break
		}
		fmt.Println("found", instances[0].Addr)
		if err := registration.Close(ctx); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// found api-1:8080
	// no instances
}
