package election_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/etcdlab/etcdlab/election"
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

	lead, err := election.New(s, "scheduler").Campaign(ctx, "node-1")
	if err != nil {
		log.Fatal(err)
	}
	// A real leader would now work under lead.Context(). Any process can look on:
	for leader, err := range election.Observe(ctx, client, "scheduler") {
		if err != nil {
			log.Fatal(err)
		}
		if leader.Vacant() {
			fmt.Println("nobody leads")
			break
		}
		fmt.Println(leader.Value, "leads")
		if err := lead.Resign(ctx); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// node-1 leads
	// nobody leads
}

func ExampleRun() {
	client := connect()
	defer client.Close()
	keeper := session.NewKeeper(client)
	defer keeper.Close()

	candidate := election.Candidate{Election: "janitor", Value: "node-1"}
	err := election.Run(context.Background(), keeper, candidate, func(ctx context.Context, _ *election.Leadership) error {
		// A real leader works until ctx ends, and is called again for its next term.
		fmt.Println("node-1 leads")
		return ctx.Err()
	})
	fmt.Println(err)
	// Output:
	// node-1 leads
	// <nil>
}
