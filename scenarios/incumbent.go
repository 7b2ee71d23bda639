package scenarios

import (
	"context"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
)

// incumbent holds a lock, or leads, until it is deposed.
type incumbent struct {
	since    history.Instant
	renewals lab.Latest[history.Instant]
	// depose returns the last moment at which the incumbent surely still held.
	depose func() (history.Instant, error)
}

// install has an incumbent take the seat.
type install func(context.Context, *Trial, seat) (incumbent, error)

const cueHeld lab.CueName = "held"

// holder holds for as long as it lives. If it loses its turn, it exits and so breaks the trial.
var holder = lab.NewRole("holder", func(ctx context.Context, stage lab.Stage, at seat) error {
	held, err := enter(ctx, stage, at)
	if err != nil {
		return err
	}
	<-held.Context().Done()
	return held.Err()
})

// enter is how every role begins: it acquires, and says so.
func enter(ctx context.Context, stage lab.Stage, at seat) (turn, error) {
	held, err := at.take(ctx, newConnection(stage.Client))
	if err != nil {
		return nil, err
	}
	return held, stage.Say(lab.Cue{Name: cueHeld, Token: int64(held.Token())})
}

// take opens a session and acquires with it.
func (at seat) take(ctx context.Context, via connection) (turn, error) {
	acquire, err := at.join(ctx, via)
	if err != nil {
		return nil, err
	}
	return acquire(ctx)
}

// crashing is a process that gets SIGKILL.
func crashing(ctx context.Context, t *Trial, at seat) (incumbent, error) {
	actor, err := holder.Start(t.Site, at)
	if err != nil {
		return incumbent{}, err
	}
	held, err := actor.Expect(ctx, cueHeld)
	return incumbent{since: held.At, renewals: actor.Renewals, depose: actor.Kill}, err
}

// resigning steps down of its own accord, for which it needs no process.
func resigning(ctx context.Context, t *Trial, at seat) (incumbent, error) {
	renewals := lab.NewLatest[history.Instant]()
	via, err := t.connect(lab.OnRenewal(renewals.Set))
	if err != nil {
		return incumbent{}, err
	}
	held, err := at.take(ctx, via)
	return incumbent{since: history.Now(), renewals: renewals, depose: func() (history.Instant, error) {
		return history.Now(), held.Release(ctx)
	}}, err
}
