package workers

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

func TestMain(m *testing.M) { labtest.Main(m) }

// meeting is a run whose workers are goroutines.
type meeting struct {
	t       *testing.T
	sandbox *lab.Sandbox
	client  *clientv3.Client
	config  Config
}

func newMeeting(t *testing.T, size int) meeting {
	sandbox := labtest.Sandbox(t)
	return meeting{t, sandbox, labtest.Client(t, sandbox), Config{
		Prefix: sandbox.Prefix, Name: "nightly", Size: size, Settings: []Setting{{"version", "v1"}, {"--threads", "5"}},
	}}
}

// start has one more worker join, waits until its place is taken, and returns a way to learn what became of it.
func (m meeting) start(client *clientv3.Client, work func(context.Context, *Group) error) func() error {
	ctx, config, result := labtest.Context(m.t), m.config, make(chan error, 1)
	arrived := make(chan struct{})
	signal := sync.OnceFunc(func() { close(arrived) })
	config.Arrived = func(int) { signal() }
	go func() {
		defer signal()
		g, err := Join(ctx, client, config)
		if signal(); err == nil {
			err = work(ctx, g)
			g.Leave(ctx)
		}
		result <- err
	}()
	<-arrived
	return sync.OnceValue(func() error { return <-result })
}

func (m meeting) keys() int64 {
	return must.Get(m.client.Get(labtest.Context(m.t), m.config.Prefix, clientv3.WithPrefix(), clientv3.WithCountOnly())).Count
}

func (m meeting) expect(want string, workers ...func() error) {
	m.t.Helper()
	for i, outcome := range workers {
		if err := outcome(); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			m.t.Errorf("worker %d: got %v, want %q", i+1, err, want)
		}
	}
}

func meetOnce(ctx context.Context, g *Group) error { return g.Barrier(ctx) }

func meetForEver(ctx context.Context, g *Group) (err error) {
	for ; err == nil; time.Sleep(20 * time.Millisecond) {
		err = g.Barrier(ctx)
	}
	return err
}

func TestEveryWorkerGetsTheWholeAndNoKeyStays(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 5} {
		m := newMeeting(t, size)
		var all []func() error
		for range size {
			all = append(all, m.start(labtest.Client(t, m.sandbox), func(ctx context.Context, g *Group) error {
				for step := range 10 {
					time.Sleep(rand.N(5 * time.Millisecond))
					got, err := Gather(ctx, g, 100*step+g.Self().Index, func(parts iter.Seq2[Worker, int]) (all []int, _ error) {
						for worker, part := range parts {
							all = append(all, part-worker.Index)
						}
						return all, nil
					})
					if err != nil || !slices.Equal(got, slices.Repeat([]int{100 * step}, size)) {
						return errors.Join(fmt.Errorf("step %d gave %v", step, got), err)
					}
				}
				return nil
			}))
		}
		if m.expect("", all...); m.keys() != 0 {
			t.Errorf("%d keys stay", m.keys())
		}
	}
}

func TestCopiesThatDoNotBelongAreRefusedAndHarmNobody(t *testing.T) {
	t.Parallel()
	m := newMeeting(t, 2)
	refused := func(m meeting, want string) {
		t.Helper()
		outcome := m.start(m.client, meetOnce)
		if _, ok := errors.AsType[RefusedError](outcome()); !ok {
			t.Errorf("not refused: %v", outcome())
		}
		m.expect(want, outcome)
	}
	finish := make(chan struct{})
	work := func(ctx context.Context, g *Group) error { <-finish; return g.Barrier(ctx) }
	first := m.start(m.client, work)
	for want, settings := range map[string][]Setting{
		`--threads is "5", but this one's is "6"`: {{"version", "v1"}, {"--threads", "6"}},
		`version is "v1", but this one's is "v2"`: {{"version", "v2"}, {"--threads", "6"}},
		"another build": {{"version", "v1"}, {"--threads", "5"}, {"--new", ""}},
	} {
		other := m
		other.config.Settings = settings
		refused(other, want)
	}
	second := m.start(m.client, work)
	refused(m, "one too many")
	close(finish)
	m.expect("", first, second)

	must.Get(m.client.Put(labtest.Context(t), m.config.workerPrefix()+"dead", ""))
	refused(m, "still in use")
}

func TestOfManyCopiesAtOnceExactlyTheRightNumberAreAdmitted(t *testing.T) {
	t.Parallel()
	m, ctx := newMeeting(t, 8), labtest.Context(t)
	groups := make([]*Group, 12)
	var joining, leaving sync.WaitGroup
	for i := range groups {
		joining.Go(func() { groups[i], _ = Join(ctx, m.client, m.config) })
	}
	joining.Wait()
	var indexes []int
	for _, g := range groups {
		if g != nil {
			indexes = append(indexes, g.Self().Index)
			leaving.Go(func() { g.Leave(ctx) })
		}
	}
	leaving.Wait()
	if slices.Sort(indexes); !slices.Equal(indexes, []int{0, 1, 2, 3, 4, 5, 6, 7}) {
		t.Errorf("admitted %v", indexes)
	}
}

func TestWorkerThatIsCutOffIsNamedToAll(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ victim, size int }{{0, 3}, {2, 3}, {0, 4}, {1, 4}} { // Of four, one never comes.
		t.Run(fmt.Sprint(test), func(t *testing.T) {
			t.Parallel()
			m := newMeeting(t, test.size)
			m.config.TTL = 6 * time.Second
			link := must.Get(m.sandbox.Link())
			var all []func() error
			for i := range 3 {
				client := m.client
				if i == test.victim {
					client = labtest.Client(t, m.sandbox, lab.Via(link.Endpoints()...))
				}
				all = append(all, m.start(client, meetForEver))
			}
			link.Stall()
			m.expect(fmt.Sprintf("worker %d (", test.victim+1), all...)
			m.expect("cut off from etcd", all...)
			labtest.Eventually(t, "no key stays", func() bool { return m.keys() == 0 })
		})
	}
}

func TestWorkerThatFailsGivesItsReasonToAll(t *testing.T) {
	t.Parallel()
	for culprit := range 3 {
		m := newMeeting(t, 3)
		var all []func() error
		for range 3 {
			all = append(all, m.start(m.client, func(ctx context.Context, g *Group) error {
				if g.Self().Index == culprit {
					return g.Fail(errors.New("no such driver"))
				}
				return meetForEver(ctx, g)
			}))
		}
		m.expect(fmt.Sprintf("worker %d (", culprit+1), all...)
		if m.expect("stopped: no such driver", all...); m.keys() != 0 {
			t.Errorf("%d keys stay", m.keys())
		}
	}
}

func TestWorkerThatLeavesEarlyHangsNobody(t *testing.T) {
	t.Parallel()
	m := newMeeting(t, 2)
	leader := m.start(m.client, meetForEver)
	m.expect("", m.start(m.client, meetOnce))
	m.expect("left before the run had ended", leader)
}

func TestWorkersThatNeverComeAreCounted(t *testing.T) {
	t.Parallel()
	m := newMeeting(t, 3)
	m.config.Wait = 5 * time.Second
	m.expect("only 2 of 3 workers came", m.start(m.client, meetOnce), m.start(m.client, meetOnce))
}

func TestPartThatEtcdCouldNotTakeEndsTheRun(t *testing.T) {
	if testing.Short() {
		t.Skip("compresses megabytes")
	}
	t.Parallel()
	m := newMeeting(t, 2)
	noise := make([]byte, maxMessage)
	must.Get(rand.NewChaCha8([32]byte{}).Read(noise))
	work := func(ctx context.Context, g *Group) error {
		_, err := Gather(ctx, g, noise, func(iter.Seq2[Worker, []byte]) (bool, error) { return true, nil })
		return err
	}
	m.expect("too large for etcd", m.start(m.client, work), m.start(m.client, work))
}
