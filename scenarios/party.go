package scenarios

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/report"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// party is a contender in a trap, with a client and a session of its own.
type party struct {
	scene   *scene
	name    string
	seat    seat
	acquire contender
	lease   atomic.Int64
}

func (s *scene) party(name string, options ...lab.Option) *party {
	return s.partyAt(s.at, name, options...)
}

func (s *scene) partyAt(at seat, name string, options ...lab.Option) *party {
	return s.partyOver(nil, at, name, options...)
}

// partyOver reaches etcd over the link, if one is given.
func (s *scene) partyOver(link *lab.Link, at seat, name string, options ...lab.Option) *party {
	at = at.of(name)
	p := &party{scene: s, name: name, seat: at}
	opening, opened := context.WithCancel(s.ctx) // as with a user's request, it ends long before the session should
	defer opened()
	var err error
	p.acquire, err = at.cast.contender(opening, s.Trial, at, link, append(options, intercept(func(_, reply any, send func() error) error {
		err := send()
		if grant, ok := reply.(*pb.LeaseGrantResponse); ok && err == nil {
			p.lease.Store(grant.ID)
		}
		return err
	}))...)
	s.need(err)
	return p
}

// intercept puts a function around each of a client's unary calls.
func intercept(around func(request, reply any, send func() error) error) lab.Option {
	return lab.Dial(grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, request, reply any,
		conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		return around(request, reply, func() error { return invoke(ctx, method, request, reply, conn, options...) })
	}))
}

// attempt is a party's call to acquire.
type attempt struct {
	*party
	joined *lab.FirstPut
	// The fields below are set once returned is closed.
	returned chan struct{}
	at       clock.Instant
	held     turn
	err      error
}

// try calls acquire in the background. The call's context ends as soon as it has returned.
func (p *party) try(ctx context.Context) *attempt {
	ctx, cancel := context.WithCancel(ctx)
	ctx, joined := lab.TrackFirstPut(ctx)
	a := &attempt{party: p, joined: joined, returned: make(chan struct{})}
	go func() {
		defer close(a.returned)
		defer cancel()
		a.held, a.err = p.acquire(ctx)
		if a.err != nil {
			a.at = clock.Now()
			p.scene.mark(p.name, "gets an error", report.SpanRefused)
		} else {
			a.at = enteredAt(a.held)
			p.scene.story.Add(history.Step{Who: p.name, What: p.scene.subject.family.verb(), Kind: report.SpanActive, At: a.at, Lasting: true})
		}
	}()
	return a
}

// hold acquires what nobody holds.
func (p *party) hold() *attempt {
	a := p.try(p.scene.ctx)
	<-a.returned
	if a.err != nil {
		p.scene.need(fmt.Errorf("%s could not acquire with nobody in the way: %w", p.name, a.err))
	}
	return a
}

// wait starts to acquire, and returns once the party has had time to take its place and set its watch.
func (p *party) wait() *attempt { return p.waitUnder(p.scene.ctx) }

func (p *party) waitUnder(ctx context.Context) *attempt {
	p.scene.begin(p.name, "waits", report.SpanWaiting)
	a := p.try(ctx)
	if p.scene.subject.queued {
		select {
		case <-a.joined.Done():
		case <-a.returned:
		}
	}
	p.scene.sleep(p.seat.cast.startup() + runner.SettleTime)
	return a
}

// ends reports whether the call returns in time.
func (a *attempt) ends(limit time.Duration) bool { return a.scene.within(limit, a.returned) }

// enters reports whether the call succeeds in time. If it fails instead, the trap cannot go on.
func (a *attempt) enters(limit time.Duration) bool {
	if !a.ends(limit) {
		return false
	}
	if a.err != nil {
		a.scene.need(fmt.Errorf("%s, while waiting: %w", a.name, a.err))
	}
	return true
}

// stillWaits ends the trap unless the call is waiting, as the script needs it to be.
func (a *attempt) stillWaits() *attempt {
	if a.enters(0) {
		a.scene.need(fmt.Errorf("%s did not wait for the holder", a.name))
	}
	return a
}

// release returns the last moment at which the party surely still held.
func (a *attempt) release() clock.Instant {
	a.scene.mark(a.name, "lets go", report.SpanActive)
	at := clock.Now()
	a.scene.need(a.held.Release(a.scene.ctx))
	return at
}

// lost returns the first sign, of either kind, that the party's turn is over.
func (a *attempt) lost() error { return cmp.Or(a.held.Err(), context.Cause(a.held.Context())) }

// overlaps reports whether a holder's turn went on after another had entered.
func (s *scene) overlaps(holder, entered *attempt) bool {
	overlapped, err := outlasts(s.ctx, holder.held, entered.at)
	s.need(err)
	return overlapped
}

// needOverlap ends the trap if the holder had stopped by itself before the other entered.
func (s *scene) needOverlap(holder, entered *attempt) {
	if !s.overlaps(holder, entered) {
		s.need(fmt.Errorf("%s stopped before it was asked to, and %s entered only then", holder.name, entered.name))
	}
}

// entersPromptly judges a wait that nothing should block any more.
func (a *attempt) entersPromptly(after string) history.Judgement {
	if !a.enters(patience) {
		return history.Violated("%s was still waiting %v after %s", a.name, patience, after)
	}
	return history.Held("%s entered promptly after %s", a.name, after)
}
