package locks_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

// batches slows a client's transactions, so that callers are sure to meet, and counts how their batches fare.
type batches struct {
	applied, refused atomic.Int64
	// meddle, if set, gets each batch, and returns what the client is to see.
	meddle func(context.Context, libtest.Send) error
}

func (b *batches) option() lab.Option {
	return lab.Dial(grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, request, reply any,
		conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		txn, _ := request.(*pb.TxnRequest)
		if time.Sleep(20 * time.Millisecond); txn == nil || !isBatch(txn) {
			return invoke(ctx, method, request, reply, conn, options...)
		}
		send := func() error {
			err := invoke(context.WithoutCancel(ctx), method, request, reply, conn, options...)
			if err != nil {
				b.refused.Add(1)
			} else {
				b.applied.Add(1)
			}
			return err
		}
		if b.meddle != nil {
			return b.meddle(ctx, send)
		}
		return send()
	}))
}

func takeOnce(ctx context.Context, lock locks.Lock) error {
	return locks.Do(ctx, lock, func(context.Context, *locks.Held) error { return nil })
}

func TestManyNamesShareRequests(t *testing.T) {
	eachSide(t, func(r rig) {
		var b batches
		s := r.session(b.option())
		libtest.Is(r, errors.Join(together(60, func(i int) error { return takeOnce(r.ctx, r.kind(s, fmt.Sprint(r.name, i))) })...), nil)
		if b.applied.Load() == 0 || b.refused.Load() > 0 {
			r.Errorf("%d batches applied, %d refused", b.applied.Load(), b.refused.Load())
		}
		r.awaitKeys(0)
	})
}

func TestBatchedCallersOfOneNameExcludeEachOther(t *testing.T) {
	t.Parallel()
	r := newRig(t, queue)
	var b batches
	keeper := session.NewKeeper(labtest.Client(t, r.sandbox, b.option()))
	open := func() *session.Session { return must.Get(keeper.Open(r.ctx, libtest.LongTTL)) }
	first, second := open(), open()
	var inside, last [15]atomic.Int64
	libtest.Is(t, errors.Join(together(len(inside)*3, func(i int) error {
		n := i / 3
		name := fmt.Sprint(r.name, n)
		lock := []locks.Lock{queue(first, name), queue(second, name), valued(first, name)}[i%3]
		return locks.Do(r.ctx, lock, func(_ context.Context, held *locks.Held) error {
			defer inside[n].Add(-1)
			if token := int64(held.Token()); inside[n].Add(1) > 1 || last[n].Swap(token) >= token {
				return errOverlap
			}
			time.Sleep(10 * time.Millisecond)
			return nil
		})
	})...), nil)
	if b.applied.Load() == 0 {
		t.Error("nothing was batched")
	}
}

func TestOneCallersFaultFailsItAlone(t *testing.T) {
	libtest.Long(t)
	ctx, cluster := labtest.Context(t), labtest.Start(t, 1)
	limitWorker(t, libtest.PlainClient(t, cluster.Endpoints()), "allowed/")
	var b batches
	keeper := session.NewKeeper(libtest.PlainClient(t, cluster.Endpoints(), as("worker"), b.option()))
	healthy, dead := must.Get(keeper.Open(ctx, libtest.LongTTL)), must.Get(keeper.Open(ctx, libtest.LongTTL))
	must.Get(libtest.PlainClient(t, cluster.Endpoints(), as("root")).Revoke(ctx, dead.Lease()))

	wants := make([]error, 60)
	for i, err := range together(len(wants), func(i int) error {
		ctx, s, name := ctx, healthy, fmt.Sprint("allowed/", i)
		switch i % 10 {
		case 0:
			s, wants[i] = dead, session.ErrLost
		case 1:
			name, wants[i] = "forbidden", rpctypes.ErrPermissionDenied
		case 2:
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, 10*time.Millisecond) // while its batch is on its way
			defer cancel()
			wants[i] = context.DeadlineExceeded
		}
		return takeOnce(ctx, queue(s, name))
	}) {
		if !errors.Is(err, wants[i]) {
			t.Errorf("caller %d got %v, want %v", i, err, wants[i])
		}
	}
	if b.refused.Load() == 0 {
		t.Error("the faults missed every batch")
	}
	libtest.AwaitKeys(t, healthy.Client(), "allowed/", 0)
}

func TestBatchThatIsLostOrLateLeavesNoKey(t *testing.T) {
	t.Parallel()
	r := newRig(t, queue)
	var count atomic.Int64
	late := make(chan libtest.Send, 1000)
	b := batches{meddle: func(_ context.Context, send libtest.Send) error {
		switch count.Add(1) % 3 {
		case 1:
			late <- send
			return libtest.ErrBroken
		case 2:
			return errors.Join(libtest.ErrBroken, send())
		}
		return send()
	}}
	s := r.session(b.option())
	libtest.Is(t, errors.Join(together(60, func(i int) error {
		return takeOnce(r.ctx, []newLock{queue, valued, reader, cas}[i%4](s, fmt.Sprint(r.name, i)))
	})...), nil)
	r.awaitKeys(0)
	if count.Load() < 3 {
		t.Fatal("the faults missed")
	}
	for len(late) > 0 {
		libtest.Is(t, (<-late)(), nil)
	}
	r.awaitKeys(0)
}

func TestCallersWithMetadataOfTheirOwnAreNotBatched(t *testing.T) {
	t.Parallel()
	r := newRig(t, queue)
	var b batches
	s := r.session(b.option())
	libtest.Is(t, errors.Join(together(20, func(i int) error {
		return takeOnce(metadata.AppendToOutgoingContext(r.ctx, "tenant", fmt.Sprint(i)), queue(s, fmt.Sprint(r.name, i)))
	})...), nil)
	if b.applied.Load() > 0 {
		t.Error("some were batched")
	}
}

func TestBatchesShrinkToFitLoweredLimits(t *testing.T) {
	libtest.Long(t)
	for name, lower := range map[string]func(*embed.Config){
		"operations": func(config *embed.Config) { config.MaxTxnOps = 8 },
		"bytes":      func(config *embed.Config) { config.MaxRequestBytes = 8 << 10 },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config, anyPort := embed.NewConfig(), []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
			config.Dir, config.ZapLoggerBuilder, config.EnableGRPCGateway = t.TempDir(), embed.NewZapLoggerBuilder(zap.NewNop()), false
			config.ListenClientUrls, config.ListenPeerUrls = anyPort, anyPort
			lower(config)
			etcd := must.Get(embed.StartEtcd(config))
			t.Cleanup(etcd.Close)
			var b batches
			ctx, s := labtest.Context(t), plainSession(t, []string{etcd.Clients[0].Addr().String()}, b.option())
			burst := func() (applied, refused int64) {
				libtest.Is(t, errors.Join(together(50, func(i int) error { return takeOnce(ctx, queue(s, fmt.Sprint(strings.Repeat("x", 100), i))) })...), nil)
				return b.applied.Swap(0), b.refused.Swap(0)
			}
			// How many callers share a batch is up to the scheduler.
			labtest.Eventually(t, "a batch meets the limit", func() bool {
				_, refused := burst()
				return refused > 0
			})
			labtest.Eventually(t, "batches fit", func() bool {
				applied, refused := burst()
				return applied > 0 && refused == 0
			})
			libtest.AwaitKeys(t, s.Client(), "x", 0)
		})
	}
}
