package load_test

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/runner/load"
)

// Most of these tests run on a fake clock, so their times are exact.

func taking(d time.Duration) load.Operation {
	return func(ctx context.Context, _ *load.Arrival) error { return await.Sleep(ctx, d) }
}

func TestPaces(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		pace             load.Pace
		count            int64
		elapsed, longest time.Duration
	}{
		"iterations":                       {load.Pace{Threads: 3, Iterations: 4}, 12, 4 * s, s},
		"duration":                         {load.Pace{Threads: 3, Duration: 2500 * time.Millisecond}, 9, 3 * s, s},
		"a rate that is kept up with":      {load.Pace{Threads: 2, Iterations: 2, Rate: 0.5}, 4, 8 * s, s},
		"a backlog counts as waiting":      {load.Pace{Threads: 1, Iterations: 5, Rate: 2}, 5, 5 * s, 3 * s},
		"a backlog ends with the duration": {load.Pace{Threads: 1, Duration: 5 * s, Rate: 2}, 5, 5 * s, 3 * s},
		"nobody waits for another":         {load.Pace{Duration: 2 * s, Rate: 4}, 8, 2750 * time.Millisecond, s},
	} {
		synctest.Test(t, func(t *testing.T) {
			got, err := c.pace.Run(t.Context(), taking(s))
			if err != nil || got.Count != c.count || got.Elapsed != c.elapsed || got.Waits.Max() != c.longest {
				t.Errorf("%s: %d in %v, with waits up to %v: %v", name, got.Count, got.Elapsed, got.Waits.Max(), err)
			}
		})
	}
}

func TestWaitEndsWhenTheArrivalIsServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got, _ := load.Pace{Threads: 1, Iterations: 1}.Run(t.Context(), func(_ context.Context, a *load.Arrival) error {
			time.Sleep(time.Second)
			a.Served()
			time.Sleep(time.Minute)
			return nil
		})
		if got.Waits.Max() != time.Second {
			t.Errorf("waited %v", got.Waits.Max())
		}
	})
}

func TestEnoughLetsTheOthersFinishAndAnErrorDoesNot(t *testing.T) {
	failure := errors.New("failure")
	for returned, want := range map[error]int64{load.ErrEnough: 2, load.ErrDone: 4, failure: 0} {
		synctest.Test(t, func(t *testing.T) {
			got, err := load.Pace{Threads: 3, Iterations: 2}.Run(t.Context(), func(ctx context.Context, a *load.Arrival) error {
				if a.Thread > 0 {
					return await.Sleep(ctx, time.Minute)
				}
				time.Sleep(time.Second)
				return returned
			})
			if got.Count != want || (err == nil) != (want > 0) || err != nil && !errors.Is(err, failure) {
				t.Errorf("after %q: %d operations, and %v", returned, got.Count, err)
			}
		})
	}
}

func TestLoadThatIsCancelledBetweenArrivalsFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := (load.Pace{Threads: 1, Iterations: 5, Rate: 0.1}).Run(ctx, taking(0)); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestEveryKeepsItsPeriodAndStopWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var beats sync.Map
		var finished atomic.Int64
		stop := load.Every(t.Context(), time.Second, func(beat int) {
			beats.Store(beat, true)
			time.Sleep(time.Hour)
			finished.Add(1)
		})
		time.Sleep(4500 * time.Millisecond)
		stop()
		stop()
		if _, last := beats.Load(4); !last || finished.Load() != 5 {
			t.Errorf("%d beats had finished", finished.Load())
		}
	})
}

func TestResultsTravelAndMergeByTheirHistograms(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		merged, extended := load.NewResult(), load.NewResult()
		for iterations, each := range map[int]time.Duration{90: time.Millisecond, 10: time.Second} {
			sent, _ := load.Pace{Threads: 1, Iterations: iterations}.Run(t.Context(), taking(each))
			data, err := json.Marshal(sent)
			var got load.Result
			if err := errors.Join(err, json.Unmarshal(data, &got)); err != nil {
				t.Fatal(err)
			}
			merged.Merge(got)
			extended.Extend(got)
		}
		if merged.Rate() != 10 || merged.Waits.Percentile(50) != time.Millisecond || merged.Waits.Percentile(99) != time.Second {
			t.Errorf("%v a second, with a median of %v and a p99 of %v", merged.Rate(), merged.Waits.Percentile(50), merged.Waits.Percentile(99))
		}
		if extended.Count != 100 || extended.Elapsed != 10090*time.Millisecond {
			t.Errorf("one after the other: %d in %v", extended.Count, extended.Elapsed)
		}
	})
}

func TestArrivalsThatWereNeverSentAreCounted(t *testing.T) {
	for _, end := range []error{nil, load.ErrEnough} {
		synctest.Test(t, func(t *testing.T) {
			// The operation that is due after 2.5 s hangs until 7 s.
			got, err := load.Pace{Threads: 1, Duration: 5 * time.Second, Rate: 200}.Run(t.Context(), func(_ context.Context, a *load.Arrival) error {
				if a.Index < 500 {
					return nil
				}
				time.Sleep(4500 * time.Millisecond)
				return end
			})
			if p99 := got.Waits.Percentile(99); err != nil || got.Count+got.Unserved != 1000 || p99 < 4400*time.Millisecond {
				t.Errorf("%d served and %d not, with a p99 of %v: %v", got.Count, got.Unserved, p99, err)
			}
		})
	}
}

func TestRateNeverExceedsTheOneOffered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, workers := range []int{1, 3} {
			all := load.NewResult()
			for worker := range workers {
				own, _ := load.Pace{Threads: 1, Iterations: 3, Rate: 10, Worker: worker, Workers: workers}.Run(t.Context(), taking(time.Millisecond))
				all.Merge(own)
			}
			if math.Abs(all.Rate()-10) > 0.001 || all.Behind != time.Millisecond || all.Unserved > 0 {
				t.Errorf("%d workers: %v a second, in %+v", workers, all.Rate(), all)
			}
		}
	})
}

// This needs the real clock, whose timers are about half a millisecond late.
func TestLateTimerIsNotLatency(t *testing.T) {
	for _, rate := range []float64{300, 3000} {
		got, _ := load.Pace{Threads: 1, Iterations: 100, Rate: rate}.Run(t.Context(), taking(0))
		if median := got.Waits.Percentile(50); median > 100*time.Microsecond {
			t.Errorf("at %v a second, doing nothing took %v", rate, median)
		}
	}
}
