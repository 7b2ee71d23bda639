package election_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/etcdlab/etcdlab/election"
	"github.com/etcdlab/etcdlab/session"
)

var errStuck = errors.New("the work stopped checking in")

// watched runs work, and returns errStuck if that goes for longer than limit without calling checkIn.
func watched(ctx context.Context, limit time.Duration, work func(ctx context.Context, checkIn func()) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog, done := time.NewTimer(limit), make(chan error, 1)
	go func() { done <- work(ctx, func() { watchdog.Reset(limit) }) }()
	select {
	case err := <-done:
		return err
	case <-watchdog.C:
		return errStuck
	}
}

// A keeper renews a session for as long as the process runs, even if the leader's work is deadlocked.
// A watchdog ends such a term. The work may yet wake up, so it has to fence its writes with the term's
// token, and the process should exit once Run has returned.
func ExampleRun_watchdog() {
	client := connect()
	defer client.Close()
	keeper := session.NewKeeper(client)
	defer keeper.Close()
	ctx, stuck := context.WithCancelCause(context.Background())
	defer stuck(nil)

	disk := make(chan struct{}) // It stands for a call that hangs, and heeds no context.
	defer close(disk)
	_ = election.Run(ctx, keeper, election.Candidate{Election: "indexer", Value: "node-1"}, func(ctx context.Context, _ *election.Leadership) error {
		fmt.Println("node-1 leads")
		err := watched(ctx, 200*time.Millisecond, func(ctx context.Context, checkIn func()) error {
			for ctx.Err() == nil {
				checkIn()
				<-disk
			}
			return ctx.Err()
		})
		if errors.Is(err, errStuck) {
			stuck(err) // Even if the term was lost meanwhile, Run must not start the work a second time.
		}
		return err
	})
	fmt.Println(context.Cause(ctx))

	_ = election.Run(context.Background(), keeper, election.Candidate{Election: "indexer", Value: "node-2"}, func(context.Context, *election.Leadership) error {
		fmt.Println("node-2 leads")
		return nil
	})
	// Output:
	// node-1 leads
	// the work stopped checking in
	// node-2 leads
}
