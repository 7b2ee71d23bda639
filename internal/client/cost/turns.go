package cost

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/recipe"
	"github.com/etcdlab/etcdlab/internal/lab"
)

// HandOffBytes returns what etcd's database grows by for each hand-off, while that many clients take turns at one name.
func HandOffBytes(ctx context.Context, cluster *lab.Lab, library recipe.Library, enter recipe.Entry, contenders int) (float64, error) {
	const turns = 3
	s := newSite(ctx, cluster, library)
	defer s.close()
	since, err := s.Revision(ctx)
	if err != nil {
		return 0, err
	}
	err = together(ctx, contenders, func(ctx context.Context, _ int) error {
		process, err := s.process()
		if err != nil {
			return err
		}
		session, err := process.Open(ctx, time.Minute)
		for turn := 0; turn < turns && err == nil; turn++ {
			err = enter.Turn(ctx, session, s.Prefix+"lock", 2*time.Millisecond)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return s.Growth(ctx, since, int64(contenders*turns))
}

// A library may watch over its key only once it has held it for a while, so both lengths of a hold are measured.
const (
	ShortHold = 150 * time.Millisecond
	LongHold  = 700 * time.Millisecond
)

// CountedTurns is how many of each client's holds Logins counts.
const CountedTurns = 4

// Logins returns the logins for each hold of 8 clients with passwords, which share the given number of names.
// Each client's first turns are left out. The cluster must want passwords.
func Logins(ctx context.Context, cluster *lab.Lab, library recipe.Library, enter recipe.Entry, names int, hold time.Duration) (float64, error) {
	const clients = 8
	s := newSite(ctx, cluster, library)
	defer s.close()
	var traffic Traffic
	sessions := make([]recipe.Session, clients)
	takeTurns := func(turns int) error {
		return together(ctx, clients, func(ctx context.Context, i int) (err error) {
			if sessions[i] == nil {
				sessions[i], err = s.session(traffic.Option())
			}
			for turn := 0; turn < turns && err == nil; turn++ {
				err = enter.Turn(ctx, sessions[i], fmt.Sprint(s.Prefix, i%names), hold)
			}
			return err
		})
	}
	// Two turns have each client both hold and wait.
	if err := takeTurns(2); err != nil {
		return 0, err
	}
	traffic.reset()
	err := takeTurns(CountedTurns)
	return float64(traffic.Logins.Load()) / (clients * CountedTurns), err
}

// A Delay lies between the release of a lock and the entry of its waiter.
type Delay struct {
	Time time.Duration
	// Rounds is how many holds each busy goroutine finished meanwhile. Unlike the time, it does not grow when the machine is slow.
	Rounds float64
}

// WaiterDelay returns the median delay of a waiter whose client is 10 ms from etcd, keeps one lock,
// and has 50 goroutines that take free locks, and hold each for the given time. It measures for about length.
func WaiterDelay(ctx context.Context, cluster *lab.Lab, library recipe.Library, hold, length time.Duration) (Delay, error) {
	const goroutines = 50
	s := newSite(ctx, cluster, library)
	defer s.close()
	ctx = s.Context()
	link, err := s.Link()
	if err != nil {
		return Delay{}, err
	}
	link.Delay(5 * time.Millisecond)
	busy, err := s.session(lab.Via(link.Endpoints()...))
	if err != nil {
		return Delay{}, err
	}
	rival, err := s.session()
	if err != nil {
		return Delay{}, err
	}
	if _, err := busy.Lock(ctx, s.Prefix+"kept"); err != nil {
		return Delay{}, err
	}
	var holds atomic.Int64
	for i := range goroutines {
		s.background("a busy goroutine", func(ctx context.Context) error {
			err := await.Sleep(ctx, hold*time.Duration(i)/goroutines)
			for err == nil {
				err = recipe.Lock.Turn(ctx, busy, fmt.Sprint(s.Prefix, "free-", i), hold)
				holds.Add(1)
			}
			return err
		})
	}
	time.Sleep(time.Second)

	var delays []Delay
	for began := time.Now(); time.Since(began) < length; {
		held, err := rival.Lock(ctx, s.Prefix+"wanted")
		if err != nil {
			return Delay{}, err
		}
		var released, entered time.Time
		var before, after int64
		err = together(ctx, 2, func(ctx context.Context, i int) error {
			if i == 0 {
				time.Sleep(300 * time.Millisecond) // The waiter has settled by then.
				released, before = time.Now(), holds.Load()
				return held.Release(ctx)
			}
			won, err := busy.Lock(ctx, s.Prefix+"wanted")
			if entered, after = time.Now(), holds.Load(); err != nil {
				return err
			}
			return won.Release(ctx)
		})
		if err != nil {
			return Delay{}, err
		}
		delays = append(delays, Delay{entered.Sub(released), float64(after-before) / goroutines})
	}
	slices.SortFunc(delays, func(a, b Delay) int { return cmp.Compare(a.Time, b.Time) })
	return delays[len(delays)/2], context.Cause(ctx)
}
