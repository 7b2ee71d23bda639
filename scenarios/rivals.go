package scenarios

import (
	"context"
	"fmt"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
)

// rivals are contenders that wait behind a victim, each on a connection of its own.
type rivals struct {
	// joins has the revision at which each joined the queue, if the subject has one.
	joins    []int64
	arrivals chan arrival
}

// arrival is the end of a rival's wait.
type arrival struct {
	history.Tenure
	held turn
	err  error
}

// lineUp returns once the rivals have joined the queue, in the order of their names.
func lineUp(ctx context.Context, t *runner.Trial, at seat, names ...string) (*rivals, error) {
	r := &rivals{arrivals: make(chan arrival, len(names))}
	for _, name := range names {
		acquire, err := at.cast.contender(ctx, t, at.of(name), nil)
		if err != nil {
			return nil, err
		}
		tracked, joined := lab.TrackFirstPut(ctx)
		returned := make(chan struct{})
		go func() {
			defer close(returned)
			held, err := acquire(tracked)
			r.arrivals <- arrival{history.Tenure{Who: name, From: enteredAt(held), Joined: joined.Revision()}, held, err}
		}()
		if at.Subject.find().queued {
			select {
			case <-joined.Done():
			case <-returned:
			}
			r.joins = append(r.joins, joined.Revision())
		}
	}
	return r, nil
}

// next waits for a rival to enter.
func (r *rivals) next(ctx context.Context) (arrival, error) {
	next, err := await.Receive(ctx, r.arrivals)
	if err == nil && next.err != nil {
		err = fmt.Errorf("%s, while waiting: %w", next.Who, next.err)
	}
	return next, err
}
