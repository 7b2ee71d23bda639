package election_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/election"
	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/session"
)

// A term is one call of Run's callback, which returns what the test sends it.
type term struct {
	ctx    context.Context
	lead   *election.Leadership
	result chan<- error
}

// run starts Run, and returns a function that waits for its next term.
func (r rig) run(ctx context.Context, keeper *session.Keeper, ttl time.Duration) (running *libtest.Call[struct{}], next *terms) {
	next = &terms{r, make(chan term, 10)}
	return libtest.Go(ctx, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, election.Run(ctx, keeper, election.Candidate{Election: r.name, Value: "a", TTL: ttl},
			func(ctx context.Context, lead *election.Leadership) error {
				result := make(chan error)
				next.begun <- term{ctx, lead, result}
				return must.Get(await.Receive(r.ctx, result))
			})
	}), next
}

type terms struct {
	rig
	begun chan term
}

func (t *terms) await() term { return must.Get(await.Receive(t.ctx, t.begun)) }

func TestRunLeadsAgainAfterALossButNeverTwiceAtOnce(t *testing.T) {
	r := newRig(t)
	link := must.Get(r.sandbox.Link())
	running, terms := r.run(r.ctx, session.NewKeeper(libtest.PlainClient(t, link.Endpoints())), 4*time.Second)
	first := terms.await()
	link.Sever()
	libtest.Is(t, libtest.AwaitEnd(first.ctx, t), session.ErrLost)
	link.Resume()
	libtest.AwaitKeys(t, r.outside, r.name, 0)
	time.Sleep(time.Second)
	if len(terms.begun) > 0 {
		t.Fatal("a second term began before the first call had returned")
	}
	first.result <- first.ctx.Err()

	second := terms.await()
	if second.lead.Token() <= first.lead.Token() {
		t.Errorf("token %d follows %d", second.lead.Token(), first.lead.Token())
	}
	failure := errors.New("the work failed")
	second.result <- failure
	_, err := running.Wait()
	libtest.Is(t, err, failure)
	r.observe(r.outside)(nobody)
}

func TestRunKeepsTheTermUntilTheWorkHasStopped(t *testing.T) {
	r := newRig(t)
	ctx, cancel := context.WithCancel(r.ctx)
	running, terms := r.run(ctx, session.NewKeeper(r.outside), libtest.LongTTL)
	only := terms.await()
	rival := r.stand(r.session(), "b", 2)
	cancel()
	libtest.Is(t, libtest.AwaitEnd(only.ctx, t), context.Canceled)
	rival.StaysBlocked(t)
	only.result <- nil
	must.Get(running.Wait())
	must.Get(rival.Wait())
}

func TestRunEndsWithItsContextOrKeeperWhileItWaits(t *testing.T) {
	r := newRig(t)
	r.lead(r.session(), "b")
	keeper := session.NewKeeper(labtest.Client(t, r.sandbox))
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	for _, end := range []struct {
		ctx  context.Context
		do   func()
		want error
	}{{ctx, cancel, context.Canceled}, {r.ctx, keeper.Close, session.ErrClosed}} {
		running, _ := r.run(end.ctx, keeper, 0)
		libtest.AwaitKeys(t, r.outside, r.name, 2)
		end.do()
		_, err := running.Wait()
		libtest.Is(t, err, end.want)
		libtest.AwaitKeys(t, r.outside, r.name, 1)
	}
}

func TestRunRefusesBadCandidatesAtOnce(t *testing.T) {
	r := newRig(t)
	for _, candidate := range []election.Candidate{{}, {Election: r.name, TTL: time.Millisecond}} {
		if err := election.Run(r.ctx, session.NewKeeper(r.outside), candidate, nil); err == nil || r.ctx.Err() != nil {
			t.Errorf("%+v: got %v", candidate, err)
		}
	}
}
