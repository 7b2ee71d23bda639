package stocktest_test

import (
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdlab/etcdlab/internal/client/cost"
	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/client/recipe"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
)

// both measures ours and stock at the same time.
func both[T any](r rig, measure func(recipe.Library) (T, error)) (ours, stock T) {
	r.Helper()
	var figures [2]T
	r.together(2, func(i int) (err error) {
		figures[i], err = measure([]recipe.Library{recipe.Ours, recipe.Stock}[i])
		return err
	})
	r.Logf("ours %+v, stock %+v", figures[0], figures[1])
	return figures[0], figures[1]
}

var entries = map[string]recipe.Entry{"lock": recipe.Lock, "election": recipe.Campaign}

// etcd's client logs in for each stream that it opens, and each login costs etcd a password hash.
func TestHoldsCostNoLogins(t *testing.T) {
	t.Parallel()
	withEachToken(t, func(r rig) {
		for name, c := range map[string]struct {
			enter recipe.Entry
			names int
			hold  time.Duration
		}{
			"free locks": {recipe.Lock, 8, cost.ShortHold}, "long holds": {recipe.Lock, 8, cost.LongHold}, "elections of two": {recipe.Campaign, 4, cost.ShortHold},
		} {
			if c.hold == cost.LongHold && testing.Short() {
				continue
			}
			ours, _ := both(r, func(library recipe.Library) (float64, error) {
				return cost.Logins(r.ctx, r.cluster, library, c.enter, c.names, c.hold)
			})
			// On a busy machine a client may not open its one stream until the counted turns.
			if ours*cost.CountedTurns > 1 {
				r.Errorf("%s: %.2f logins for each hold", name, ours)
			}
		}
	})
}

func TestHandOffTakesLittleOfTheQuota(t *testing.T) {
	t.Parallel()
	for _, contenders := range []int{2, 16, 128} {
		t.Run(fmt.Sprint(contenders), func(t *testing.T) {
			if contenders > 16 && testing.Short() {
				t.Skip("it takes long")
			}
			each(t, entries, func(r rig, enter recipe.Entry) {
				ours, stock := both(r, func(library recipe.Library) (float64, error) {
					return cost.HandOffBytes(r.ctx, r.cluster, library, enter, contenders)
				})
				if ours > cost.MaxHandOffBytes*stock {
					r.Errorf("a hand-off takes %.1f times stock's bytes", ours/stock)
				}
			})
		})
	}
}

func TestWaiterOnABusyClientIsNotHeldUp(t *testing.T) {
	libtest.Long(t)
	r := newRig(t, labtest.Shared())
	for _, hold := range []time.Duration{cost.ShortHold, cost.LongHold} {
		ours, stock := both(r, func(library recipe.Library) (cost.Delay, error) {
			return cost.WaiterDelay(r.ctx, r.cluster, library, hold, 3*time.Second)
		})
		if ours.Rounds > stock.Rounds+1 {
			t.Errorf("each busy goroutine finished %.1f holds of %v between the release and the waiter's entry", ours.Rounds, hold)
		}
	}
}

func TestPauseOfEtcdCausesNoStampede(t *testing.T) {
	libtest.Long(t)
	for name, everyMember := range map[string]bool{"leader": false, "every member": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			recoveries, err := cost.Pause(labtest.Context(t), labtest.Start(t, 3), everyMember, recipe.Ours, recipe.Stock)
			libtest.Is(t, err, nil)
			t.Logf("for each pod: ours %+v, stock %+v", recoveries[0], recoveries[1])
			if ours := recoveries[0]; ours.Connections > cost.MaxNewConnections || ours.Listed {
				t.Fail()
			}
		})
	}
}

func TestIdlePodsMakeFewRequests(t *testing.T) {
	libtest.Long(t)
	r := newRig(t, labtest.Start(t, 1))
	r.together(len(cost.Roles), func(i int) error {
		role := cost.Roles[i]
		var rates [2]float64
		var measuring errgroup.Group
		for i, library := range []recipe.Library{recipe.Ours, recipe.Stock} {
			measuring.Go(func() (err error) {
				rates[i], err = cost.Idle(t.Context(), r.cluster, library, role)
				return err
			})
		}
		err := measuring.Wait()
		if t.Logf("%s: ours %.2f a second, stock %.2f", role.Name, rates[0], rates[1]); rates[0] > role.Max*rates[1] {
			t.Errorf("an idle %s makes %.1f times stock's requests", role.Name, rates[0]/rates[1])
		}
		return err
	})
}
