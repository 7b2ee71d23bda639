package session

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// An Option is for [NewKeeperWith].
type Option func(*Keeper)

// WithLogger logs every [Event] of the keeper's sessions, and of the locks and elections on them:
// losses and failed renewals as warnings, and the rest at debug level. By default nothing is logged.
func WithLogger(logger *slog.Logger) Option { return func(k *Keeper) { k.logger = logger } }

// WithHook passes every [Event] to hook, which can feed metrics. It is called from several
// goroutines at once. It must return quickly, since renewals and acquisitions wait for it.
func WithHook(hook func(Event)) Option { return func(k *Keeper) { k.hook = hook } }

// An Event is something that happened to a session, or to a lock or an election on it.
type Event struct {
	Kind  Kind
	Lease clientv3.LeaseID
	// Name is the lock's or election's. It is empty for the session's own events.
	Name string
	// Duration is explained with each kind.
	Duration time.Duration
	// Err is nil if all went well, and else says what went wrong.
	Err error
	// Cause is set if Err matches [ErrLost].
	Cause Cause
}

// Kind says what an [Event] is about. Its values suit a metric's label.
type Kind string

const (
	// Opened is a new session. Duration is how long it took to open.
	Opened Kind = "opened"
	// Renewal is an attempt to renew a session, which failed if Err is set. Duration is how long it took.
	Renewal Kind = "renewal"
	// Ended is a session that was closed or, if Err is set, lost. Duration is how long it lasted.
	Ended Kind = "ended"
	// Waited is the end of a call to acquire or campaign, which won unless Err is set. Duration is how long it took.
	Waited Kind = "waited"
	// Held is the end of a hold or a term, which was lost if Err is set. Duration is how long it lasted.
	Held Kind = "held"
)

// Cause says why something was lost. Its values suit a metric's label.
type Cause string

const (
	// NotRenewed means that no renewal succeeded in time: etcd was out of reach, or the process was paused.
	NotRenewed Cause = "not_renewed"
	// Revoked means that etcd no longer has the lease.
	Revoked Cause = "revoked"
	// KeeperClosed means that the keeper or its client was closed before the session.
	KeeperClosed Cause = "keeper_closed"
	// KeyDeleted means that the key of a lock or an election went while its session still seemed alive.
	KeyDeleted Cause = "key_deleted"
)

// A lossError is why a session was lost.
type lossError struct {
	error
	cause Cause
}

func (e lossError) Unwrap() error { return e.error }

func lost(cause Cause, detail string) error {
	return lossError{fmt.Errorf("%w: %s", ErrLost, detail), cause}
}

// Report sends an event to the keeper's logger and hook, after filling in its Lease and Cause.
// Locks and elections call it, and so may other things that are built on a session.
func (s *Session) Report(e Event) {
	k := s.keeper
	e.Lease = s.lease
	if loss, ok := errors.AsType[lossError](e.Err); ok {
		e.Cause = loss.cause
	} else if e.Cause == "" && errors.Is(e.Err, ErrLost) {
		e.Cause = KeyDeleted
	}
	if k.logger != nil {
		e.log(k.logger)
	}
	if k.hook != nil {
		k.hook(e)
	}
}

func (e Event) log(logger *slog.Logger) {
	level := slog.LevelDebug
	if e.Cause != "" || e.Kind == Renewal && e.Err != nil {
		level = slog.LevelWarn
	}
	ctx := context.Background()
	if !logger.Enabled(ctx, level) {
		return
	}
	attrs := []slog.Attr{slog.String("lease", fmt.Sprintf("%x", e.Lease)), slog.Duration("duration", e.Duration)}
	if e.Name != "" {
		attrs = append(attrs, slog.String("name", e.Name))
	}
	if e.Cause != "" {
		attrs = append(attrs, slog.String("cause", string(e.Cause)))
	}
	if e.Err != nil {
		attrs = append(attrs, slog.String("error", e.Err.Error()))
	}
	logger.LogAttrs(ctx, level, "etcd session: "+string(e.Kind), attrs...)
}

// reportLife reports that the session has opened, and later that it has ended.
func (s *Session) reportLife(asked instant) {
	opened := now()
	s.Report(Event{Kind: Opened, Duration: opened - asked})
	context.AfterFunc(s.ctx, func() {
		e := Event{Kind: Ended, Duration: now() - opened}
		if err := context.Cause(s.ctx); errors.Is(err, ErrLost) {
			e.Err = err
		}
		s.Report(e)
	})
}
