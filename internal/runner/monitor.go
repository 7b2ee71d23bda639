package runner

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab"
)

const (
	// longestPause is how long etcdlab may stand still without spoiling a trial. A busy machine
	// keeps a process waiting for tens of milliseconds.
	longestPause = 300 * time.Millisecond
	// longestStall is how long etcd may take to answer. A session at the shortest TTL outlives that.
	longestStall = 500 * time.Millisecond
)

// monitor calls a probe again and again, and remembers the times when that took too long.
type monitor struct {
	limit time.Duration
	// sparing has the probe called a fifth as often. Every gap over the limit is still seen.
	sparing atomic.Bool

	mu   sync.Mutex
	gaps []gap
	// uptime adds up the time for which the probe has been answering quickly.
	uptime time.Duration
	// The probe last returned at answered. The wall clock is kept too, because only it goes on
	// while the machine is suspended.
	answered     clock.Instant
	answeredWall time.Time
	// steady ends with the next gap.
	steady    context.Context
	endSteady context.CancelFunc
}

type gap struct {
	from, to clock.Instant
	length   time.Duration
}

// watchPauses notices when this process does not run.
func watchPauses(ctx context.Context) *monitor {
	return watch(ctx, longestPause, func(context.Context) error { return nil })
}

// watchStalls notices when etcd takes longer to answer than the delays that it was given explain.
func watchStalls(ctx context.Context, l *lab.Lab, ping func(context.Context) error) *monitor {
	return watch(ctx, longestStall+l.Config().Conditions.Commit(), ping)
}

func watch(ctx context.Context, limit time.Duration, probe func(context.Context) error) *monitor {
	interval := limit / 10
	m := &monitor{limit: limit + interval, answered: clock.Now(), answeredWall: time.Now().Round(0)}
	m.steady, m.endSteady = context.WithCancel(context.Background())
	go func() {
		for {
			pause := interval
			if m.sparing.Load() {
				pause *= 5
			}
			if await.Sleep(ctx, pause) != nil {
				return
			}
			if probe(ctx) == nil {
				m.noteAnswer(pause)
			}
		}
	}()
	return m
}

func (m *monitor) noteAnswer(interval time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	silence := m.silence()
	m.uptime += min(silence.length, 2*interval)
	if silence.length > m.limit {
		m.gaps = append(m.gaps, silence)
		m.endSteady()
		m.steady, m.endSteady = context.WithCancel(context.Background())
	}
	m.answered, m.answeredWall = clock.Now(), time.Now().Round(0)
}

func (m *monitor) silence() gap {
	now := clock.Now()
	return gap{m.answered, now, max(now.Sub(m.answered), time.Since(m.answeredWall))}
}

// longest returns the longest gap that overlaps a stretch of time, or 0. One that has not ended counts too.
func (m *monitor) longest(from, to clock.Instant) (longest time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, g := range append(m.gaps, m.silence()) {
		if g.length > m.limit && g.from < to && g.to > from {
			longest = max(longest, g.length)
		}
	}
	return longest
}

// onGap calls f after the next gap, unless it is stopped first.
func (m *monitor) onGap(f func()) (stop func() bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return context.AfterFunc(m.steady, f)
}

func (m *monitor) upFor() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.uptime
}
