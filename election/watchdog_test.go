package election_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestExamplesWatchdogFiresOnlyOnceTheWorkStopsCheckingIn(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		err := watched(t.Context(), 2*time.Second, func(ctx context.Context, checkIn func()) error {
			for range 10 {
				time.Sleep(time.Second)
				checkIn()
			}
			<-ctx.Done()
			return nil
		})
		if took := time.Since(began); !errors.Is(err, errStuck) || took != 12*time.Second {
			t.Errorf("%v after %v", err, took)
		}
	})
}
