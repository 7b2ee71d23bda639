package scenarios

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
)

// gather opens a session for each thread, on one metered client.
func gather(ctx context.Context, t *Trial, at seat, threads int, meter *lab.Meter) ([]contender, error) {
	via, err := t.connect(meter.Option())
	if err != nil {
		return nil, err
	}
	contenders := make([]contender, threads)
	joining, ctx := errgroup.WithContext(ctx)
	joining.SetLimit(64)
	for i := range contenders {
		joining.Go(func() (err error) {
			contenders[i], err = at.join(ctx, via)
			return err
		})
	}
	return contenders, joining.Wait()
}

// turns is the record of contenders taking turns.
type turns struct {
	witness history.Witness
	waits   *history.Durations
	elapsed time.Duration
}

func takeTurns(ctx context.Context, contenders []contender, iterations int, hold time.Duration) (*turns, error) {
	taken := &turns{waits: history.NewDurations()}
	threads, ctx := errgroup.WithContext(ctx)
	start := time.Now()
	for _, acquire := range contenders {
		threads.Go(func() error {
			for range iterations {
				if err := taken.take(ctx, acquire, hold); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := threads.Wait()
	taken.elapsed = time.Since(start)
	return taken, err
}

func (taken *turns) take(ctx context.Context, acquire contender, hold time.Duration) error {
	tracked, joined := lab.TrackFirstPut(ctx)
	asked := time.Now()
	held, err := acquire(tracked)
	if err != nil {
		return fmt.Errorf("acquiring: %w", err)
	}
	waited := time.Since(asked)
	taken.witness.Enter(history.Entry{Token: int64(held.Token()), Joined: joined.Revision()})
	err = lab.Sleep(ctx, hold)
	taken.witness.Leave()
	if err != nil {
		return err
	}
	if err := held.Release(ctx); err != nil {
		return fmt.Errorf("releasing: %w", err)
	}
	return taken.waits.Record(waited)
}
