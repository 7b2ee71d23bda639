package retry_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/client/retry"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

func TestMain(m *testing.M) { libtest.Main(m) }

func TestWriteKnowsWhenItMayHaveBeenAppliedUnnoticed(t *testing.T) {
	t.Parallel()
	after := func(err error) func(libtest.Send) error {
		return func(send libtest.Send) error { return errors.Join(send(), err) }
	}
	instead := func(err error) func(libtest.Send) error { return func(libtest.Send) error { return err } }
	for name, test := range map[string]struct {
		meddle  func(libtest.Send) error
		inDoubt bool
		err     error
	}{
		"answered":                {func(send libtest.Send) error { return send() }, false, nil},
		"too many requests":       {instead(rpctypes.ErrGRPCRequestTooManyRequests), false, nil},
		"refused":                 {instead(rpctypes.ErrGRPCPermissionDenied), false, rpctypes.ErrPermissionDenied},
		"out of space":            {instead(rpctypes.ErrGRPCNoSpace), true, rpctypes.ErrNoSpace},
		"reply lost":              {after(libtest.ErrBroken), true, nil},
		"resent by etcd's client": {after(status.Error(codes.DeadlineExceeded, "said by a hop")), true, nil},
	} {
		t.Run(name, func(t *testing.T) {
			var fault libtest.Fault
			ctx, key := labtest.Context(t), labtest.Sandbox(t).Prefix
			client := libtest.PlainClient(t, labtest.Shared().Endpoints(), fault.Option())
			create := clientv3.OpTxn([]clientv3.Cmp{clientv3.Compare(clientv3.Version(key), "=", 0)}, []clientv3.Op{clientv3.OpPut(key, "")}, nil)
			fault.Next(libtest.Puts, test.meddle)
			if _, inDoubt, err := retry.Write(ctx, client, create); inDoubt != test.inDoubt || !errors.Is(err, test.err) {
				t.Errorf("in doubt: %v, with error %v", inDoubt, err)
			}
			if _, inDoubt, err := retry.Write(ctx, client, create); inDoubt || err != nil {
				t.Errorf("the next write is in doubt: %v, with error %v", inDoubt, err)
			}
		})
	}
}

func TestUnansweredAttemptsGetLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var waits []time.Duration
		must.Get(retry.Do(t.Context(), func(ctx context.Context) (bool, error) {
			if began := time.Now(); len(waits) < 5 {
				<-ctx.Done()
				waits = append(waits, time.Since(began)/time.Second)
			}
			return true, ctx.Err()
		}))
		if want := []time.Duration{2, 4, 8, 16, 16}; !slices.Equal(waits, want) {
			t.Errorf("waited %d seconds, want %d", waits, want)
		}
	})
}

func TestEndOfTheContextKeepsTheLastError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		attempts := 0
		_, err := retry.Do(ctx, func(context.Context) (bool, error) {
			attempts++
			return false, rpctypes.ErrNoLeader
		})
		if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "no leader") || attempts < 20 || attempts > 50 {
			t.Errorf("got %v after %d attempts", err, attempts)
		}
	})
}
