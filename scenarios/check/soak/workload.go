package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/subject/counter"
)

const (
	workerCount = 5
	// holdTime keeps the load modest, so that several soaks fit on one machine.
	holdTime = 20 * time.Millisecond
	// If the subject allows it, two of the workers also ask for a dozen other names at once, every
	// second. A lock that batches the requests of a connection's callers then does so under faults.
	burstWorkers, burstNames, burstPeriod = 2, 12, time.Second
)

// resource is a counter, and the name of the lock that protects it.
type resource struct {
	name    string
	counter *counter.Counter
	witness history.Witness
	// writes counts those that the counter accepted.
	writes atomic.Int64
}

// worker is a succession of processes, each of which is one client of the subject.
type worker struct {
	name    string
	callers []*caller
	random  *rand.Rand
	// process is the latest one that became ready.
	process   atomic.Pointer[process]
	lastError atomic.Pointer[error]
}

// caller takes turns at one resource for one worker.
type caller struct {
	*resource
	turns atomic.Int64
}

// process is a client of the subject. etcdlab accesses the counters on its behalf.
type process struct {
	// gone is set, with awake locked, once the process has been killed.
	gone bool
	*subject.Client
	// awake is locked while a fault is on the process, and read-locked for an access. A frozen process
	// therefore makes its access when it wakes, and a dead one never does.
	awake sync.RWMutex
	// end stops the callers, after which the process is replaced.
	end context.CancelFunc
	// A process, and its link, suffer one fault at a time.
	processFault, linkFault sync.Mutex
}

// workload is the workers of a trial, and the resources that they share.
type workload struct {
	lab           *lab.Lab
	sandbox       *lab.Sandbox
	etcd          *clientv3.Client
	subject       subject.Subject
	ttl, recovery time.Duration
	workers       []*worker
	// All workers contend for the first resource, and faults are aimed at its holder and its waiters.
	resources []*resource
	holder    atomic.Pointer[process]
	// intercepts are run by the next holder, between its read and its write.
	intercepts chan func(*process)
	// serial stands in for the tokens of a subject that has none.
	serial     atomic.Int64
	underFault atomic.Bool
	// repeat is the command that runs the same schedule again.
	repeat string
}

func newWorkload(t *runner.Trial, s subject.Subject, ttl time.Duration, fencing counter.Fencing, etcd *clientv3.Client) *workload {
	w := &workload{
		lab: t.Lab, sandbox: t.Sandbox, etcd: etcd, subject: s, ttl: ttl, recovery: recovery(ttl, t.Lab.Config().Conditions),
		intercepts: make(chan func(*process)),
	}
	names := 1
	if s.Can(subject.Concurrent) {
		names += burstNames
	}
	for i := range names {
		// No name is a prefix of another, which some locks would take for the same one.
		w.resources = append(w.resources, &resource{name: fmt.Sprintf("%slock-%02d", t.Prefix, i), counter: counter.New(fencing)})
	}
	for i := range workerCount {
		worker := &worker{name: fmt.Sprintf("w%d", i+1), random: rand.New(rand.NewPCG(t.Rand.Uint64(), 0))}
		for _, r := range w.resources {
			if r == w.resources[0] || i < burstWorkers {
				worker.callers = append(worker.callers, &caller{resource: r})
			}
		}
		w.workers = append(w.workers, worker)
	}
	return w
}

// keepRunning replaces a worker's process whenever it is killed or gets an error, as a supervisor
// would, since a library's session may be dead for good. It returns when ctx ends.
func (w *workload) keepRunning(ctx context.Context, worker *worker) error {
	for await.Sleep(ctx, holdTime) == nil {
		params := subject.Params{TTL: w.ttl, Backoff: subject.DefaultBackoff, Reads: 0.25, Seed: worker.random.Uint64()}
		client, err := w.subject.Open(ctx, w.sandbox, subject.Options{Params: params, Victim: true, Linked: true})
		switch {
		case err == nil:
			err = w.serve(ctx, worker, client)
		case ctx.Err() == nil && !w.underFault.Load():
			return fmt.Errorf("starting %s: %w", worker.name, err)
		}
		if err != nil {
			worker.lastError.Store(&err)
		}
	}
	return nil
}

// serve takes turns until the process is killed, or gets an error, which it returns.
func (w *workload) serve(trial context.Context, worker *worker, client *subject.Client) error {
	alive, end := context.WithCancel(trial)
	defer end()
	p := &process{Client: client, end: end}
	worker.process.Store(p)
	callers, ctx := errgroup.WithContext(alive)
	for _, c := range worker.callers {
		callers.Go(func() error {
			for {
				if err := w.takeTurn(ctx, worker.name, p, c); err != nil {
					return err
				}
			}
		})
	}
	// Only the end of its process is sure to make a call return.
	<-ctx.Done()
	p.awake.Lock()
	p.Close()
	p.gone = true
	p.awake.Unlock()
	err := callers.Wait()
	if alive.Err() != nil {
		return nil
	}
	// A program that gives up closes its session. If this fails too, the lease expires.
	closing, cancel := context.WithTimeout(trial, w.ttl/2)
	defer cancel()
	_, _ = w.etcd.Revoke(closing, p.Lease())
	return err
}

// rest waits until a caller's next turn is due.
func (w *workload) rest(ctx context.Context, c *caller) error {
	switch {
	case c.resource != w.resources[0]:
		return await.Sleep(ctx, time.Until(time.Now().Truncate(burstPeriod).Add(burstPeriod)))
	case !w.subject.Can(subject.FIFO):
		// A lock that polls makes no promise of fairness, so it has to be free now and then.
		return await.Sleep(ctx, rand.N(2*workerCount*holdTime))
	default:
		return nil
	}
}

// takeTurn increments the counter under the lock. It ignores any notice of loss, as a program that
// has just checked for one would. A reader leaves the counter alone.
func (w *workload) takeTurn(ctx context.Context, who string, p *process, c *caller) error {
	if err := w.rest(ctx, c); err != nil {
		return err
	}
	hold, err := p.Acquire(ctx, c.name)
	if err != nil {
		return err
	}
	entry := history.Entry{Token: hold.Token, Shared: hold.Shared}
	if !w.subject.Can(subject.Token) {
		entry.Token = w.serial.Add(1)
	}
	contended := c.resource == w.resources[0]
	if contended {
		w.holder.Store(p)
	}
	c.witness.Enter(entry)
	_ = await.Sleep(ctx, holdTime)
	c.witness.Leave(entry)

	var read, write history.Access
	if !hold.Shared && p.access(func() { read = c.counter.Read(who, hold.Token) }) {
		if contended {
			w.beIntercepted(p)
		}
		if p.access(func() { write = c.counter.Write(who, hold.Token, read.Value+1) }) && !write.Refused {
			c.writes.Add(1)
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if !write.Refused {
		c.turns.Add(1)
	}
	return hold.Release(ctx)
}

func (w *workload) beIntercepted(p *process) {
	select {
	case intercept := <-w.intercepts:
		intercept(p)
	default:
	}
}

// access waits for the process to be awake, and reports whether it lived to make the access.
func (p *process) access(do func()) bool {
	p.awake.RLock()
	defer p.awake.RUnlock()
	if p.gone {
		return false
	}
	do()
	return true
}

// workers prints as a list of names.
type workers []*worker

func (ws workers) String() string {
	var names []string
	for _, w := range ws {
		names = append(names, w.name)
	}
	return strings.Join(names, ", ")
}

// awaitTurns waits until every caller has had one more turn, and returns the workers of those that have not in time.
func (w *workload) awaitTurns(ctx context.Context) (stuck workers, err error) {
	before := map[*caller]int64{}
	for _, worker := range w.workers {
		for _, c := range worker.callers {
			before[c] = c.turns.Load()
		}
	}
	err = w.waitUntil(ctx, func() bool {
		stuck = nil
		for _, worker := range w.workers {
			if slices.ContainsFunc(worker.callers, func(c *caller) bool { return c.turns.Load() == before[c] }) {
				stuck = append(stuck, worker)
			}
		}
		return stuck == nil
	})
	return stuck, err
}

// waitUntil returns once done, or when the time for recovery is up. A pause of etcdlab's own starts
// that time afresh: the workers' links run in this process, so it is one more fault for all of them.
func (w *workload) waitUntil(ctx context.Context, done func() bool) error {
	for since, looked := time.Now(), time.Now(); !done() && looked.Sub(since) < w.recovery; {
		if err := await.Sleep(ctx, holdTime); err != nil {
			return err
		}
		now := time.Now()
		if now.Sub(looked) > w.ttl/2 {
			since = now
		}
		looked = now
	}
	return nil
}
