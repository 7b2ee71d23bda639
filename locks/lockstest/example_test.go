package lockstest_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/locks/lockstest"
	"github.com/etcdlab/etcdlab/session"
)

func Example() {
	var fake lockstest.Fake
	err := locks.Do(context.Background(), fake.Lock("jobs/nightly"), func(ctx context.Context, _ *locks.Held) error {
		fake.Lose("jobs/nightly")
		<-ctx.Done() // the work under test should stop here
		return nil
	})
	fmt.Println("lost:", errors.Is(err, session.ErrLost))
	// Output: lost: true
}
