package locks_test

import (
	"context"
	"testing"

	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/locks"
)

func (r rig) reader() locks.Lock { return reader(r.session(), r.name) }

// join starts an acquisition, and returns once it is the nth in the queue.
func (r rig) join(ctx context.Context, lock locks.Lock, nth int) *libtest.Call[*locks.Held] {
	r.Helper()
	call := libtest.Go(ctx, lock.Acquire)
	r.awaitKeys(nth)
	return call
}

func TestReadersShareAndWritersDoNotStarve(t *testing.T) {
	t.Parallel()
	r := newRig(t, queue)
	rw := locks.NewRW(r.session(), r.name)
	first, second := r.acquire(rw.Reader()), must.Get(rw.Reader().TryAcquire(r.ctx))
	writer := r.join(r.ctx, rw.Writer(), 3)
	_, err := r.reader().TryAcquire(r.ctx)
	libtest.Is(t, err, locks.ErrBusy)
	lateReaders := []*libtest.Call[*locks.Held]{r.join(r.ctx, rw.Reader(), 4), r.join(r.ctx, r.reader(), 5)}

	r.release(second)
	writer.StaysBlocked(t)
	r.release(first)
	writing := must.Get(writer.Wait())
	lateReaders[0].StaysBlocked(t)
	r.release(writing)
	for _, call := range lateReaders {
		reading := must.Get(call.Wait())
		defer r.release(reading)
		if writing.Token() <= second.Token() || reading.Token() <= writing.Token() {
			t.Errorf("tokens %d, %d, %d", second.Token(), writing.Token(), reading.Token())
		}
	}
}

func TestReaderJoinsTheOthersWhenTheWriterBetweenGivesUp(t *testing.T) {
	t.Parallel()
	r := newRig(t, queue)
	r.acquire(r.reader())
	ctx, giveUp := context.WithCancel(r.ctx)
	r.join(ctx, r.lock(), 2)
	behind := r.join(r.ctx, r.reader(), 3)
	behind.StaysBlocked(t)
	giveUp()
	must.Get(behind.Wait())
}

func TestWriterLetsInMoreReadersThanFitAPage(t *testing.T) {
	t.Parallel()
	r := newRig(t, queue)
	held, shared := r.acquire(r.lock()), r.reader()
	var readers []*libtest.Call[*locks.Held]
	for range 40 {
		readers = append(readers, libtest.Go(r.ctx, shared.Acquire))
	}
	r.awaitKeys(41)
	r.release(held)
	for _, call := range readers {
		must.Get(call.Wait())
	}
}
