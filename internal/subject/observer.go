package subject

import (
	"context"
	"slices"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab"
)

// Observer follows an election or a service, on a connection of its own. One goroutine may use it.
type Observer struct {
	// View is the latest that Has or Await has taken in.
	View
	views await.Latest[View]
}

// View is what an observer was told, and when.
type View struct {
	At clock.Instant
	// Members are the leader, or the sorted addresses of the instances.
	Members []string
	// Err is the subject's own error.
	Err error
}

// Follow starts the subject's own observer, which ends with the sandbox.
func (s Subject) Follow(sandbox *lab.Sandbox, name string, options ...lab.Option) (*Observer, error) {
	via, err := Connect(sandbox, options...)
	if err != nil {
		return nil, err
	}
	o := &Observer{views: await.NewLatest[View]()}
	go func() {
		for members, err := range s.Observe(sandbox.Context(), via, name) {
			o.views.Set(View{clock.Now(), members, err})
		}
	}()
	return o, nil
}

// Has reports whether the observer has exactly these members by now.
func (o *Observer) Has(truth ...string) bool {
	select {
	case o.View = <-o.views:
	default:
	}
	return o.Err == nil && slices.Equal(o.Members, truth)
}

// Await returns once the observer has exactly these members, or else when ctx ends. The error is the subject's own.
func (o *Observer) Await(ctx context.Context, truth []string) error {
	for o.Err == nil && !slices.Equal(o.Members, truth) {
		next, err := await.Receive(ctx, o.views)
		if err != nil {
			break
		}
		o.View = next
	}
	return o.Err
}
