package scenarios

import (
	"context"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/lab"
)

// striker carries out a schedule. A fault whose target is already under another, or that cannot be
// proved to have landed, is not counted.
type striker struct {
	*crew
	cluster *lab.Lab
	etcd    *clientv3.Client
	// One fault at a time waits for a holder, and one strikes a member, so that a quorum remains.
	ambush, memberFault sync.Mutex

	mu     sync.Mutex
	landed map[faultTarget]int
}

// run returns when the last fault has been undone.
func (s *striker) run(ctx context.Context, faults schedule) error {
	striking, ctx := errgroup.WithContext(ctx)
	start := time.Now()
	for _, fault := range faults {
		if await.Sleep(ctx, fault.at-time.Since(start)) != nil {
			break
		}
		striking.Go(func() error {
			landed, err := s.strike(ctx, fault)
			if landed {
				s.mu.Lock()
				defer s.mu.Unlock()
				s.landed[fault.target]++
			}
			return err
		})
	}
	return striking.Wait()
}

func (s *striker) strike(ctx context.Context, fault scheduledFault) (landed bool, err error) {
	w := s.workers[fault.pick%len(s.workers)]
	switch fault.target {
	case onHolder:
		return s.strikeHolder(ctx, fault)
	case onWaiter:
		if w == s.holder.Load() {
			w = s.workers[(fault.pick+1)%len(s.workers)]
		}
		return s.strikeWorker(ctx, w, fault, func() {})
	case onLink:
		return strikeLink(ctx, w, fault)
	default:
		return s.strikeMember(ctx, fault)
	}
}

// strikeHolder strikes between a read and its write, where it matters most.
func (s *striker) strikeHolder(ctx context.Context, fault scheduledFault) (bool, error) {
	if !s.ambush.TryLock() {
		return false, nil
	}
	caught, struck := make(chan *worker, 1), make(chan struct{})
	select {
	case s.ambushes <- func(w *worker) { caught <- w; <-struck }:
		s.ambush.Unlock()
		return s.strikeWorker(ctx, <-caught, fault, func() { close(struck) })
	case <-time.After(patience):
	case <-ctx.Done():
	}
	s.ambush.Unlock()
	return false, nil
}

// strikeWorker calls struck as soon as the fault has landed, or missed.
func (s *striker) strikeWorker(ctx context.Context, w *worker, fault scheduledFault, struck func()) (bool, error) {
	struck = sync.OnceFunc(struck)
	defer struck()
	if !w.processFault.TryLock() {
		return false, nil
	}
	defer w.processFault.Unlock()
	actor := w.actor.Load()
	switch fault.action {
	case doKill:
		w.victim.Store(actor)
		_, err := actor.Kill()
		return err == nil, nil
	case doRevoke:
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if _, err := s.etcd.Revoke(ctx, actor.Lease()); err != nil {
			return false, nil
		}
		_ = await.Sleep(ctx, 5*soakRest) // a holder's write then comes after its successor's
		return true, nil
	default:
		if _, err := actor.Freeze(); err != nil {
			return false, nil
		}
		struck()
		_ = await.Sleep(ctx, fault.lasts)
		_, err := actor.Thaw()
		return true, err
	}
}

func strikeLink(ctx context.Context, w *worker, fault scheduledFault) (bool, error) {
	if !w.linkFault.TryLock() {
		return false, nil
	}
	defer w.linkFault.Unlock()
	if fault.action == doDelay {
		w.link.Delay(fault.lasts / 10)
		defer w.link.Delay(0)
	} else {
		w.link.Stall()
		defer w.link.Resume()
	}
	err := await.Sleep(ctx, fault.lasts)
	return w.link.Held(), err
}

func (s *striker) strikeMember(ctx context.Context, fault scheduledFault) (bool, error) {
	if !s.memberFault.TryLock() {
		return false, nil
	}
	defer s.memberFault.Unlock()
	members := s.cluster.Members()
	m := members[fault.pick%len(members)]
	var err error
	switch fault.action {
	case doKill:
		_, err = m.Kill()
	case doFreeze:
		_, err = m.Freeze()
	default:
		_, err = m.Isolate(ctx)
	}
	if err != nil {
		return false, err
	}
	if err := await.Sleep(ctx, fault.lasts); err != nil {
		return true, err
	}
	switch fault.action {
	case doKill:
		_, err = m.Restart(ctx)
	case doFreeze:
		if _, err = m.Thaw(); err == nil {
			err = m.CatchUp(ctx)
		}
	default:
		_, err = m.Mend(ctx)
	}
	return true, err
}
