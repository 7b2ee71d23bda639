package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/tether"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// beat is how often a job says that it is working.
const beat = 5 * time.Millisecond

// ErrJobEnded means that a job has stopped for good.
var ErrJobEnded = errors.New("the job has ended")

// Job is a role that runs under a wrapper. Its work is a steady beat, stamped by the job itself, so
// what it did when does not depend on when we get to read it.
type Job struct {
	*Line
	// Since is the job's first beat.
	Since clock.Instant

	conn    *net.UnixConn
	wrapper *tether.Family
	latest  atomic.Int64
	running context.Context
	end     context.CancelCauseFunc
	sandbox context.Context
}

type jobBriefing struct {
	Role   string
	Params json.RawMessage
}

func newJob(sandbox context.Context, conn *net.UnixConn, wrapper *tether.Family) *Job {
	j := &Job{Line: newLine(conn, func() error { return ErrJobEnded }), conn: conn, wrapper: wrapper, sandbox: sandbox}
	j.running, j.end = context.WithCancelCause(context.Background())
	return j
}

func (j *Job) brief(brief jobBriefing) error {
	defer context.AfterFunc(j.sandbox, func() { _ = j.conn.Close() })()
	decoder := json.NewDecoder(j.conn)
	var first message
	if json.NewEncoder(j.conn).Encode(brief) != nil || decoder.Decode(&first) != nil {
		return fmt.Errorf("%w as soon as it began", ErrJobEnded)
	}
	j.Since = first.Working
	j.latest.Store(int64(j.Since))
	go func() {
		j.listen(j.sandbox, decoder, func(news message) { j.latest.Store(int64(news.Working)) })
		j.end(ErrJobEnded)
	}()
	return nil
}

func (j *Job) close() {
	_ = j.wrapper.Close()
	_ = j.conn.Close()
}

// Context ends when the job's process has.
func (j *Job) Context() context.Context { return j.running }

// WorkedAfter waits until the job has either worked after the moment, or ended without.
func (j *Job) WorkedAfter(ctx context.Context, moment clock.Instant) (bool, error) {
	for {
		ended := j.running.Err() != nil // read first: its last beat comes before its end
		if worked := clock.Instant(j.latest.Load()) > moment; worked || ended {
			return worked, nil
		}
		if err := await.Sleep(ctx, beat); err != nil {
			return false, err
		}
	}
}

// Finish has the job exit normally, and waits for that.
func (j *Job) Finish(ctx context.Context) error {
	if j.running.Err() != nil {
		return fmt.Errorf("%w before its time", ErrJobEnded)
	}
	_ = j.conn.CloseWrite()
	_, err := await.Receive(ctx, j.running.Done())
	return err
}

// Kill sends SIGKILL to the wrapper's process group, and returns the moment just before it did.
func (j *Job) Kill() (clock.Instant, error) { return j.kill(j.wrapper.SignalGroup) }

// KillWrapper is Kill for the wrapper alone.
func (j *Job) KillWrapper() (clock.Instant, error) { return j.kill(j.wrapper.Signal) }

func (j *Job) kill(signal func(syscall.Signal) error) (clock.Instant, error) {
	return j.strike(func() error {
		if err := signal(syscall.SIGKILL); err != nil {
			return err
		}
		if status := j.wrapper.Exit().Status; status.Signal() != syscall.SIGKILL {
			return errors.New("the wrapper " + describe(status))
		}
		return nil
	})
}

// Freeze stops the wrapper and all that it started, and returns the moment just before it did.
func (j *Job) Freeze() (clock.Instant, error) { return j.strike(j.wrapper.Freeze) }

// Thaw undoes Freeze, and returns the moment just before it did.
func (j *Job) Thaw() (clock.Instant, error) {
	at := clock.Now()
	j.wrapper.Thaw()
	return at, nil
}

func (j *Job) strike(fault func() error) (clock.Instant, error) {
	at, err := clock.Now(), context.Cause(j.running)
	if err == nil {
		err = fault()
	}
	if err != nil {
		return 0, fmt.Errorf("the fault missed: %w", err)
	}
	return at, nil
}

// runJob is the child's side. It ends when the lab hangs up, or is gone.
func runJob(socket string) error {
	began := clock.Now()
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return err
	}
	line, decoder := newLine(conn, func() error { return errHungUp }), json.NewDecoder(conn)
	var brief jobBriefing
	if err := errors.Join(line.send(message{Working: began}), decoder.Decode(&brief)); err != nil {
		return err
	}
	ctx := line.listenToLab(decoder)
	go func() {
		for line.send(message{Working: clock.Now()}) == nil {
			time.Sleep(beat)
		}
	}()
	if err := roles[brief.Role](ctx, Stage{Line: line}, brief.Params); ctx.Err() == nil && !errors.Is(err, errHungUp) {
		return err
	}
	return nil
}
