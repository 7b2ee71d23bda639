package lab

import (
	"context"
	"sync/atomic"

	"github.com/etcdlab/etcdlab/internal/wire"
)

// FirstPut is the first key that a sandbox's client wrote under a context. For an acquisition that
// is when it joined the queue, as etcd tells it rather than the lock under test.
type FirstPut struct {
	revision atomic.Int64
	done     chan struct{}
}

type firstPutKey struct{}

// TrackFirstPut returns the context to make the requests with.
func TrackFirstPut(ctx context.Context) (context.Context, *FirstPut) {
	first := &FirstPut{done: make(chan struct{})}
	return context.WithValue(ctx, firstPutKey{}, first), first
}

// Done is closed once etcd has acknowledged the write.
func (f *FirstPut) Done() <-chan struct{} { return f.done }

// Revision is that of the write, and 0 until then.
func (f *FirstPut) Revision() int64 { return f.revision.Load() }

func (f *FirstPut) hook(m wire.Message) error {
	for put := range m.Puts() {
		if f.revision.CompareAndSwap(0, put.Revision) {
			close(f.done)
		}
	}
	return nil
}

var watchFirstPuts = Dial(wire.Intercept(func(ctx context.Context) wire.Hook {
	if first, tracked := ctx.Value(firstPutKey{}).(*FirstPut); tracked {
		return first.hook
	}
	return nil
})...)
