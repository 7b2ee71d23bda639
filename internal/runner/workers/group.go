// Package workers lets identical copies of etcdlab meet in etcd, and go through a run in step.
//
// The first copy to arrive leads. Each of the others sends its messages by writing one key of its
// own, and watches one key of the leader's. So a step costs one write and two watch events for each
// worker, however many there are. Every key is on its writer's lease, so a key that vanishes is a
// worker that has died. The keys beneath a run's prefix are:
//
//	settings        what every copy must agree on; its version counts the arrivals
//	leader          the leader's latest message
//	worker/LEASE    another worker's latest message
//	mark/INDEX      written only to learn a revision
package workers

import (
	"context"
	"errors"
	"fmt"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/session"
)

// Worker is one copy.
type Worker struct {
	// Index counts from 0, in the order of arrival.
	Index int    `json:"index"`
	Host  string `json:"host"`
	PID   int    `json:"pid"`
}

// String numbers the workers from 1.
func (w Worker) String() string {
	return fmt.Sprintf("worker %d (%s, pid %d)", w.Index+1, w.Host, w.PID)
}

// Group is one worker's view of a run. Only one goroutine at a time may take its steps.
type Group struct {
	config  Config
	client  *clientv3.Client
	keeper  *session.Keeper
	session *session.Session
	self    Worker
	// key is where this worker writes its messages.
	key string
	// step counts the calls of Gather. The key has been written once for each, and once when it was made.
	step int

	ctx       context.Context
	end       context.CancelCauseFunc
	listening sync.WaitGroup
	// lastMessage tells the others, once, that this worker has finished or why the run has ended.
	lastMessage sync.Once

	mu sync.Mutex
	// peers are the others, for the leader. For the others, the leader is the only peer.
	peers   map[string]*peer
	changed await.Latest[struct{}]
}

// Self is this worker.
func (g *Group) Self() Worker { return g.self }

// Size is the number of workers.
func (g *Group) Size() int { return g.config.Size }

// Leads reports whether this is the worker that combines the parts.
func (g *Group) Leads() bool { return g.self.Index == 0 }

// Context ends once any worker has died or failed. Its cause names that worker.
func (g *Group) Context() context.Context { return g.ctx }

// Fail ends the run for every worker, and returns the reason that they are given. If the run had
// ended already, that is the earlier reason. Call it before removing anything that the others use,
// so that they do not blame themselves.
func (g *Group) Fail(err error) error { return g.End(fmt.Errorf("%v stopped: %w", g.self, err)) }

// End is Fail for a reason that is no one worker's.
func (g *Group) End(reason error) error {
	g.end(reason)
	g.sendLastMessage(context.Cause(g.ctx).Error())
	return context.Cause(g.ctx)
}

// Leave removes this worker's keys. The leader first waits for the others, since they may not have
// read its last message yet. If etcd is out of reach, the keys go when their lease expires.
func (g *Group) Leave(ctx context.Context) {
	if g.ctx.Err() != nil {
		_ = g.Fail(context.Cause(g.ctx))
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), leaveLimit)
		defer cancel()
	}
	if g.Leads() {
		ctx, cancel := await.Either(ctx, g.session.Context())
		defer cancel()
		_ = g.await(ctx, func() bool { return g.count(func(p *peer) bool { return !p.gone && !p.Left }) == 0 })
	} else {
		g.sendLastMessage("")
	}
	g.lastMessage.Do(func() {})
	g.end(errors.New("this worker has left the run"))
	g.close()
}

func (g *Group) close() {
	ctx, cancel := context.WithTimeout(context.Background(), leaveLimit)
	defer cancel()
	_ = g.session.Close(ctx)
	g.keeper.Close()
	g.listening.Wait()
}

// await returns once the condition, which may read the peers, is true.
func (g *Group) await(ctx context.Context, condition func() bool) error {
	for {
		// The condition is checked after the context, so that every worker takes an answer that came before a failure.
		ended := context.Cause(ctx)
		g.mu.Lock()
		met := condition()
		g.mu.Unlock()
		if met {
			return nil
		} else if ended != nil {
			return ended
		}
		_, _ = await.Receive(ctx, g.changed)
	}
}

func (g *Group) count(match func(*peer) bool) (n int) {
	for _, p := range g.peers {
		if match(p) {
			n++
		}
	}
	return n
}
