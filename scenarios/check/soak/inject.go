package soak

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/lab/fault"
)

// injector carries out a schedule. A fault whose target is already under another, or that cannot be
// proved to have landed, is not counted.
type injector struct {
	*workload
	// One fault at a time waits for a holder, and one strikes a member, so that a quorum remains.
	holderFault, memberFault sync.Mutex

	mu     sync.Mutex
	landed map[target]int
}

// run returns when the last fault has been healed.
func (in *injector) run(ctx context.Context, faults schedule) error {
	in.underFault.Store(true)
	start := time.Now()
	if len(faults) > 0 && faults[0].opening {
		if err := in.count(faults[0], in.inject(ctx, faults[0])); err != nil {
			return err
		}
		start, faults = time.Now().Add(-faults[0].lasts), faults[1:]
	}
	injecting, ctx := errgroup.WithContext(ctx)
	for _, f := range faults {
		if await.Sleep(ctx, f.at-time.Since(start)) != nil {
			break
		}
		injecting.Go(func() error { return in.count(f, in.inject(ctx, f)) })
	}
	return injecting.Wait()
}

func (in *injector) count(f scheduled, err error) error {
	if errors.Is(err, fault.ErrMissed) {
		return nil
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.landed[f.target]++
	return err
}

func (in *injector) inject(ctx context.Context, f scheduled) error {
	p := in.workers[f.pick%workerCount].process.Load()
	switch f.target {
	case onHolder:
		return in.strikeHolder(ctx, f)
	case onWaiter:
		if p == in.holder.Load() {
			p = in.workers[(f.pick+1)%workerCount].process.Load()
		}
		return in.strikeProcess(ctx, p, f, func() {})
	case onLink:
		linkFault, _ := fault.Find(fault.OnLinks, f.name)
		if delay := fault.Delay(f.lasts / 10); f.name == delay.Name {
			linkFault = delay
		}
		return strikeAlone(ctx, &p.linkFault, linkFault, p.Link, f.lasts)
	default:
		members := in.lab.Members()
		memberFault, _ := fault.Find(memberFaults, f.name)
		return strikeAlone(ctx, &in.memberFault, memberFault, members[f.pick%len(members)], f.lasts)
	}
}

// strikeAlone injects a fault and heals it, unless another fault has the mutex.
func strikeAlone[T any](ctx context.Context, busy *sync.Mutex, f fault.Fault[T], target T, lasts time.Duration) error {
	if !busy.TryLock() {
		return fault.ErrMissed
	}
	defer busy.Unlock()
	incident, err := f.Inject(ctx, target)
	if err != nil {
		return err
	}
	return incident.HealAfter(ctx, lasts)
}

// strikeHolder strikes between a read and its write, where it matters most.
func (in *injector) strikeHolder(ctx context.Context, f scheduled) error {
	if !in.holderFault.TryLock() {
		return fault.ErrMissed
	}
	caught, struck := make(chan *process, 1), make(chan struct{})
	select {
	case in.intercepts <- func(p *process) { caught <- p; <-struck }:
		in.holderFault.Unlock()
		return in.strikeProcess(ctx, <-caught, f, func() { close(struck) })
	case <-time.After(2 * in.ttl):
	case <-ctx.Done():
	}
	in.holderFault.Unlock()
	return fault.ErrMissed
}

// strikeProcess calls struck once the process may go on to its next access. The fault misses a
// process that has just been replaced.
func (in *injector) strikeProcess(ctx context.Context, p *process, f scheduled, struck func()) error {
	struck = sync.OnceFunc(struck)
	defer struck()
	if !p.processFault.TryLock() {
		return fault.ErrMissed
	}
	defer p.processFault.Unlock()
	if onLease, ok := fault.Find(fault.OnLeases, f.name); ok {
		return in.strikeLease(ctx, p, onLease)
	}

	p.awake.Lock()
	defer p.awake.Unlock()
	struck()
	writes := in.resources[0].writes.Load()
	processFault, _ := fault.Find(fault.OnProcesses, f.name)
	incident, err := processFault.Inject(ctx, p.Process)
	switch {
	case err != nil:
		return fault.ErrMissed
	case f.name == fault.Kill.Name:
		p.gone = true
		p.end()
		return nil
	case f.opening:
		_ = in.waitUntil(ctx, func() bool { return in.resources[0].writes.Load() > writes })
	}
	return incident.HealAfter(ctx, f.lasts)
}

func (in *injector) strikeLease(ctx context.Context, p *process, f fault.Fault[fault.Lease]) error {
	ctx, cancel := context.WithTimeout(ctx, in.ttl/2)
	defer cancel()
	if _, err := f.Inject(ctx, fault.Lease{Client: in.etcd, ID: p.Lease()}); err != nil {
		return fault.ErrMissed
	}
	_ = await.Sleep(ctx, 5*holdTime) // A holder's write then comes after its successor's.
	return nil
}
