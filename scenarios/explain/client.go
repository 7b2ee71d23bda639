package explain

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/session"
)

// client is a client whose traffic is shown.
type client struct {
	*clientv3.Client
	demo   *demo
	name   string
	keeper *session.Keeper
	// silence keeps the present client's requests from leaving, and so its libraries from tidying up.
	silence func()
}

// client adds a client, which is connected before the first step.
func (d *demo) client(name string) *client {
	p := &client{demo: d, name: name}
	d.clients = append(d.clients, p)
	return p
}

func (p *client) connect(options ...lab.Option) (err error) {
	tap := &tap{transcript: p.demo.transcript, who: p.name}
	if p.Client, err = p.demo.connect(append(options, lab.Tap(tap.hook))...); err == nil {
		p.keeper, p.silence = session.NewKeeper(p.Client), func() { tap.silent.Store(true) }
	}
	return err
}

// note shows what a client does or learns, beside its traffic.
func (p *client) note(format string, args ...any) {
	p.demo.transcript.add(p.name, notes, fmt.Sprintf(format, args...))
}

func (p *client) put(key, value string, options ...clientv3.OpOption) error {
	_, err := p.Put(p.demo.ctx, key, value, options...)
	return err
}

func (p *client) get(key string, options ...clientv3.OpOption) error {
	_, err := p.Get(p.demo.ctx, key, options...)
	return err
}

// putIf writes if the condition holds, and fails unless it came out as the step says.
func (p *client) putIf(condition clientv3.Cmp, holds bool, key, value string, otherwise ...clientv3.Op) (*clientv3.TxnResponse, error) {
	resp, err := p.Txn(p.demo.ctx).If(condition).Then(clientv3.OpPut(key, value)).Else(otherwise...).Commit()
	if err == nil && resp.Succeeded != holds {
		err = errors.New("the transaction's condition came out otherwise than expected")
	}
	return resp, err
}

// fallSilent is a crash or a pause as etcd sees one. It returns once only so many keys have the
// prefix, and the client may then speak again.
func (p *client) fallSilent(prefix string, left int64) error {
	p.silence()
	p.keeper.Close()
	p.note("stops renewing its lease")
	since, expiry := time.Now(), p.demo.transcript.add("etcd", notes, "")
	if err := p.demo.awaitKeys(prefix, left); err != nil {
		return err
	}
	expiry(fmt.Sprintf("lets the lease expire, %.1f s later", time.Since(since).Seconds()))
	return p.connect()
}

// pending is a call that blocks across steps.
type pending[T any] struct {
	ctx   context.Context
	done  chan struct{}
	value T
	err   error
}

func begin[T any](ctx context.Context, call func(context.Context) (T, error)) *pending[T] {
	p := &pending[T]{ctx: ctx, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.value, p.err = call(ctx)
	}()
	return p
}

func (p *pending[T]) wait() (value T, err error) {
	if _, err := await.Receive(p.ctx, p.done); err != nil {
		return value, err
	}
	return p.value, p.err
}

// follow notes each state that a client learns of, and returns a way to wait for one.
func follow[T any](p *client, learns string, states iter.Seq2[T, error], word func(T) string) (until func(string) error) {
	latest := await.NewLatest[string]()
	following, fail := context.WithCancelCause(p.demo.ctx)
	go func() {
		defer fail(nil)
		for state, err := range states {
			if err != nil {
				fail(err)
				return
			}
			p.note("%s: %s", learns, word(state))
			latest.Set(word(state))
		}
	}()
	return func(want string) error {
		for {
			if state, err := await.Receive(following, latest); err != nil || state == want {
				return err
			}
		}
	}
}
