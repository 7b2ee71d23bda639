package subject

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"

	"github.com/etcdlab/etcdlab/driver"
	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
)

func (w *wrapperClient) greetJob(conn net.Conn, f *family) (*Hold, error) {
	life := w.sandbox.Context()
	r := newRemote(life, conn, wire.Join())
	hangUp := context.AfterFunc(life, func() { _ = conn.Close() })
	go r.listen(conn, func(error) { _, _ = hangUp(), conn.Close() })
	var began driver.Line
	select {
	case began = <-r.ready:
	case <-r.ended.Done():
		return nil, errors.New("the job ended as soon as it had begun")
	}
	hold, err := r.acquire(life, cmp.Or(w.tokenEnv, "-"))
	if err != nil {
		return nil, fmt.Errorf("the job ended as soon as it had begun: %w", err)
	}
	if hold.Token < 0 || hold.Token == 0 && w.givesTokens {
		err := w.blame(fmt.Errorf("gave its job no token above 0 in %s (it counts as %d)", w.tokenEnv, hold.Token))
		w.failTrial(err)
		return nil, err
	}
	since, err := strconv.ParseInt(began.ID, 10, 64)
	hold.Since, hold.holder = clock.Instant(since), jobHolder{hold.holder, f}
	hold.Probe() // A job may be killed at any moment, so it has to say all the time that it works.
	return hold, err
}

// jobHolder holds for as long as the job's process does.
type jobHolder struct {
	holder
	wrapper *family
}

// Release ends the job, and waits for the wrapper to do what it does then.
func (b jobHolder) Release(ctx context.Context) error {
	stoppedEarly := b.Err()
	_ = b.holder.Release(ctx) // The job exits rather than answer.
	lingering, stop := context.WithTimeout(ctx, lingerLimit)
	defer stop()
	_, _ = await.Receive(lingering, b.wrapper.Exited())
	if stoppedEarly != nil {
		return errors.New("the job had ended before its time")
	}
	return context.Cause(ctx)
}

// runJob is the child's side. It gives the instant at which it began as its name. The name that it
// is asked to acquire is that of the variable with its token, which counts as 0 if it is no number.
func runJob(socket string) error {
	began := clock.Now()
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return err
	}
	c := &child{out: conn}
	c.say(began, driver.VerbReady, fmt.Sprint(int64(began)))
	return c.serve(bufio.NewScanner(conn), Session{Acquire: func(_ context.Context, variable string) (Handle, error) {
		token, err := strconv.ParseInt(os.Getenv(variable), 10, 64)
		if err != nil {
			token = 0
		}
		return Plain(context.Background(), token, func(context.Context) error {
			os.Exit(0)
			return nil
		}), nil
	}})
}
