package scenarios

import (
	"context"
	"errors"
	"time"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// incumbent holds a lock, or leads, until it is deposed.
type incumbent struct {
	since    clock.Instant
	renewals await.Latest[clock.Instant]
	// depose returns the moment of the fault, at which the incumbent surely still held.
	depose func() (clock.Instant, error)
	// linger is set for one that lives on. It is called once a successor has entered, and returns
	// the last moment at which the incumbent still believed that it held, or 0 if it knew by then.
	linger func() (clock.Instant, error)
	// rivalTTL is set if those who wait need another TTL than the incumbent's.
	rivalTTL time.Duration
}

// install has an incumbent take the seat.
type install func(context.Context, *runner.Trial, seat) (incumbent, error)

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

// crashing is a process that gets SIGKILL.
func crashing(ctx context.Context, t *runner.Trial, at seat) (incumbent, error) {
	actor, err := holder.Start(t.Sandbox, at)
	if err != nil {
		return incumbent{}, err
	}
	held, err := actor.Expect(ctx, cueHeld)
	return incumbent{since: held.At, renewals: actor.Renewals, depose: actor.Kill}, err
}

// resigning steps down of its own accord, for which it needs no process.
func resigning(ctx context.Context, t *runner.Trial, at seat) (incumbent, error) {
	renewals := await.NewLatest[clock.Instant]()
	via, err := connect(t, lab.OnRenewal(renewals.Set))
	if err != nil {
		return incumbent{}, err
	}
	held, err := at.take(ctx, via)
	return incumbent{since: clock.Now(), renewals: renewals, depose: func() (clock.Instant, error) {
		return clock.Now(), held.Release(ctx)
	}}, err
}

// crashingWithEtcd is killed together with etcd's leader, as when they share a machine.
func crashingWithEtcd(ctx context.Context, t *runner.Trial, at seat) (incumbent, error) {
	first, err := crashing(ctx, t, at)
	crash := first.depose
	first.rivalTTL = patientTTL
	first.depose = func() (killed clock.Instant, err error) {
		err = t.Unseat(ctx, func(leader *lab.Member) (err error) {
			if killed, err = crash(); err == nil {
				_, err = leader.Kill()
			}
			return err
		})
		return killed, err
	}
	return first, err
}

const cueBelief lab.CueName = "belief"

// believer holds, and when asked says until when it believed so.
var believer = lab.NewRole("believer", func(ctx context.Context, stage lab.Stage, at seat) error {
	held, err := enter(ctx, stage, at)
	if err != nil {
		return err
	}
	if _, err := stage.Expect(ctx, cueBelief); err != nil {
		return err
	}
	last, err := lastBelief(ctx, held)
	if err != nil {
		return err
	}
	return stage.Say(lab.Cue{Name: cueBelief, Value: int64(last)})
})

// lastBelief reads the clock before it asks, so a slow machine cannot lengthen the belief.
func lastBelief(ctx context.Context, held turn) (last clock.Instant, err error) {
	for now := clock.Now(); err == nil && held.Err() == nil; now = clock.Now() {
		last, err = now, await.Sleep(ctx, time.Millisecond)
	}
	return last, err
}

// pausing is a process that is frozen until it has a successor.
func pausing(ctx context.Context, t *runner.Trial, at seat) (incumbent, error) {
	actor, err := believer.Start(t.Sandbox, at)
	if err != nil {
		return incumbent{}, err
	}
	held, err := actor.Expect(ctx, cueHeld)
	return incumbent{since: held.At, renewals: actor.Renewals, depose: actor.Freeze, linger: func() (clock.Instant, error) {
		// The question is there before it wakes, so that asking is the first thing it does.
		if err := actor.Say(lab.Cue{Name: cueBelief}); err != nil {
			return 0, err
		}
		if _, err := actor.Thaw(); err != nil {
			return 0, err
		}
		answer, err := actor.Expect(ctx, cueBelief)
		return clock.Instant(answer.Value), err
	}}, err
}

// linkedHolder reaches etcd over a link of its own.
type linkedHolder struct {
	held     turn
	link     *lab.Link
	renewals await.Latest[clock.Instant]
}

func takeOverLink(ctx context.Context, t *runner.Trial, at seat) (h linkedHolder, err error) {
	h.renewals = await.NewLatest[clock.Instant]()
	if h.link, err = t.Link(); err != nil {
		return h, err
	}
	via, err := connect(t, lab.Via(h.link.Endpoints()...), lab.OnRenewal(h.renewals.Set))
	if err != nil {
		return h, err
	}
	h.held, err = at.take(ctx, via)
	return h, err
}

// cuttingOff keeps running, but its link to etcd stalls for good.
func cuttingOff(ctx context.Context, t *runner.Trial, at seat) (incumbent, error) {
	h, err := takeOverLink(ctx, t, at)
	return incumbent{
		since: clock.Now(), renewals: h.renewals,
		depose: func() (clock.Instant, error) {
			h.link.Stall()
			return clock.Now(), h.held.Err()
		},
		linger: func() (clock.Instant, error) {
			last, err := lastBelief(ctx, h.held)
			if err == nil && !h.link.Held() {
				err = errors.New("the fault missed: the stall held up no traffic")
			}
			return last, err
		},
	}, err
}
