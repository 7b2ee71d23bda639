package search

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
)

const (
	// fewestTrials run side by side however busy the machine is, since trials mostly wait.
	fewestTrials = 8
	mostTrials   = runner.MaxProcesses / 3
	// tolerableLag is how much slower than at its best etcd may answer while more trials are started.
	tolerableLag = 12 * time.Millisecond
	startGap     = 25 * time.Millisecond
	// longestStart is how long a trial that is starting its clients holds up the next one.
	longestStart = time.Second
)

// pacer starts as many trials side by side as the machine can run without starving their clients.
// It tells that by how quickly etcd answers, which suffers from a busy processor and a busy disk alike.
type pacer struct {
	starting chan struct{}
	running  atomic.Int64
	// fewest and most bound the trials that run side by side.
	fewest, most int64
	began        time.Time

	mu     sync.Mutex
	best   time.Duration
	recent []time.Duration
	// total is the time that all pings took.
	total time.Duration
	pings int
	// cutBack is how many fewer than the most may run.
	cutBack int64
}

func newPacer(ctx context.Context, cost int, ping func(context.Context) error) *pacer {
	p := &pacer{starting: make(chan struct{}, runtime.NumCPU()), best: time.Hour, fewest: fewestTrials, most: mostTrials, began: time.Now()}
	if cost > subject.Heavy { // Such a subject's load comes in bursts, long after its trial was admitted.
		p.fewest, p.most = 2, int64(max(runner.MaxProcesses/(2*cost), 2))
	}
	go func() {
		for await.Sleep(ctx, 2*startGap) == nil {
			began := time.Now()
			_ = ping(ctx) // A failure takes long, which is all that matters here.
			took := time.Since(began)
			p.mu.Lock()
			p.best, p.recent = min(p.best, took), append(p.recent[max(0, len(p.recent)-7):], took)
			p.total, p.pings = p.total+took, p.pings+1
			p.mu.Unlock()
		}
	}()
	return p
}

// measureLag returns a function that says how much slower than at its best etcd has answered since, on average.
func (p *pacer) measureLag() func() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	total, pings := p.total, p.pings
	return func() time.Duration {
		p.mu.Lock()
		defer p.mu.Unlock()
		return (p.total-total)/time.Duration(max(p.pings-pings, 1)) - p.best
	}
}

// admit waits until there is room for a trial. It has to call started once its clients are ready, and then ended.
func (p *pacer) admit(ctx context.Context) (started, ended func()) {
	for await.Sleep(ctx, startGap) == nil {
		if p.hasRoom() {
			break
		}
	}
	return p.admitAnyway()
}

// admitAnyway is for a trial that others are waiting for. It waits only for its turn to start.
func (p *pacer) admitAnyway() (started, ended func()) {
	p.starting <- struct{}{}
	started = sync.OnceFunc(func() { <-p.starting })
	time.AfterFunc(longestStart, started)
	p.running.Add(1)
	return started, func() { p.running.Add(-1) }
}

// learn makes room for one trial fewer after one that was disturbed, and for one more after one that was not.
// Clients whose load comes in bursts would otherwise spoil each other's trials again and again.
func (p *pacer) learn(disturbed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if disturbed {
		p.cutBack = min(p.cutBack+1, p.most-p.fewest)
	} else {
		p.cutBack = max(p.cutBack-1, 0)
	}
}

func (p *pacer) hasRoom() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	slow := slices.DeleteFunc(slices.Clone(p.recent), func(took time.Duration) bool { return took < 2*p.best+tolerableLag })
	running := p.running.Load()
	return running < p.fewest || running < p.most-p.cutBack && len(slow) <= len(p.recent)/2
}
