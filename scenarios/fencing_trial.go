package scenarios

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/counter"
	"github.com/etcdlab/etcdlab/internal/fault"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

// pausedHolder is one case. A makes one increment and reads for a second, and is frozen before the
// write. Meanwhile B gets the lock, and makes an increment of its own. A writes as soon as it wakes,
// without asking whether it still holds, since a pause can always strike just after it has asked.
type pausedHolder struct {
	lock subject.Subject
	// The pause may go on for overtime if the lock has not passed on by its end.
	ttl, pause, overtime time.Duration
	fencing              counter.Fencing
	order                wakeOrder
}

func (p pausedHolder) asCase(conditions lab.Conditions) runner.Case {
	return runner.Case{
		Params: report.Params{
			"lock": p.lock.Name, "ttl": p.ttl.String(), "pause": p.pause.String(), "fencing": string(p.fencing), "order": string(p.order),
		},
		TTL: p.ttl, Limit: p.limit(conditions), Processes: max(1, 2*p.lock.Cost()), Control: p.fencing == counter.Unfenced, Run: p.run,
	}
}

func (p pausedHolder) limit(conditions lab.Conditions) time.Duration {
	return (p.pause + p.overtime + conditions.Scale(30*time.Second)).Truncate(time.Second)
}

// expected allows that a resource which checks only writes has not seen B's token yet when A's write comes first.
func (p pausedHolder) expected() report.Verdict {
	if p.fencing == counter.Unfenced || p.fencing == counter.FencedWrites && p.order == betweenOrder {
		return report.Violated
	}
	return report.Held
}

func (p pausedHolder) run(ctx context.Context, t *runner.Trial) error {
	var steps history.Timeline
	victim, a, b, err := p.lineUp(ctx, t, &steps)
	if err != nil {
		return err
	}
	resource := counter.New(p.fencing)
	resource.Write("A", a.Token, resource.Read("A", a.Token).Value+1)
	readByA := resource.Read("A", a.Token)
	beforeFreeze := clock.Now()
	if held, err := a.HeldAfter(ctx, beforeFreeze); err != nil || !held {
		return errors.Join(err, errors.New("the holder lost its lock before it was frozen; the machine or etcd is too busy for so short a TTL"))
	}
	freeze, err := fault.Freeze.Inject(ctx, victim)
	if err != nil {
		return err
	}

	frozen, stop := context.WithTimeout(ctx, p.pause+p.overtime)
	defer stop()
	_, missed := await.Receive(frozen, b.Done)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case missed != nil:
		t.Check(noLostUpdate, p.expected(), history.Unknown("the lock had not passed on after %v, which proves nothing; use a longer --pause", p.pause+p.overtime))
		return nil
	case b.Err != nil:
		return fmt.Errorf("waiting for the lock: %w", b.Err)
	case b.At < beforeFreeze:
		t.Check(mutualExclusion, report.Held, history.Violated("B entered while A held, before A was frozen"))
		return nil
	case p.overtime > 0 && b.At.Sub(freeze.Struck) > p.pause:
		t.Note("The pause was lengthened until the lock had passed on.")
	}

	readByB := resource.Read("B", b.Hold.Token)
	if p.order == lateOrder {
		resource.Write("B", b.Hold.Token, readByB.Value+1)
	}
	if err := freeze.HealAfter(ctx, p.pause); err != nil {
		return err
	}
	resource.Write("A", a.Token, readByA.Value+1)
	if p.order == betweenOrder {
		resource.Write("B", b.Hold.Token, readByB.Value+1)
	}

	accesses := resource.Accesses()
	t.Measure(runner.Lower("lost_updates", report.Count), float64(accesses.LostUpdates()))
	t.Check(noLostUpdate, p.expected(), accesses.NoLostUpdate())
	steps.Add(history.Step{Who: "A", What: "is frozen", Kind: report.SpanFault, At: freeze.Struck, Lasting: true})
	steps.Add(history.Step{Who: "B", What: "holds", Kind: report.SpanActive, At: b.At, Lasting: true})
	steps.Add(history.Step{Who: "A", What: "wakes", Kind: report.SpanActive, At: freeze.Healed, Lasting: true})
	t.Draw(drawWrites(&steps, accesses))
	return nil
}

// lineUp returns once A holds and B has been seen to ask. B's lease outlasts the trial, and B starts
// first, so that the script also works for a lock that never renews.
func (p pausedHolder) lineUp(ctx context.Context, t *runner.Trial, steps *history.Timeline) (fault.Process, *subject.Hold, *subject.Call, error) {
	name, params := t.Prefix+"lock", subject.Params{TTL: p.limit(t.Lab.Config().Conditions), Backoff: subject.DefaultBackoff}
	waiter, err := p.lock.Open(ctx, t.Sandbox, subject.Options{Params: params})
	if err != nil {
		return nil, nil, nil, err
	}
	params.TTL = p.ttl
	holder, err := p.lock.Open(ctx, t.Sandbox, subject.Options{Params: params, Victim: true})
	if err != nil {
		return nil, nil, nil, err
	}
	a, err := holder.Acquire(ctx, name)
	if err != nil {
		return nil, nil, nil, fmt.Errorf("acquiring a free lock: %w", err)
	}
	steps.Add(history.Step{Who: "A", What: "holds", Kind: report.SpanActive, At: a.Since, Lasting: true})
	steps.Add(history.Step{Who: "B", What: "waits", Kind: report.SpanWaiting, Lasting: true})
	b := waiter.Begin(ctx, name)
	if err := b.AwaitAsked(ctx); err != nil {
		return nil, nil, nil, err
	}
	// A lock that does not exclude has this long to show it.
	return holder.Process, a, b, await.Sleep(ctx, runner.SettleTime)
}

// drawWrites adds the counter's writes to the steps, and marks those that lost an update.
func drawWrites(steps *history.Timeline, accesses history.Accesses) report.Timeline {
	for i, access := range accesses {
		kind := report.SpanActive
		switch {
		case !access.Write:
			continue
		case access.Refused:
			kind = report.SpanRefused
		case accesses[:i+1].LostUpdates() > accesses[:i].LostUpdates():
			kind = report.SpanHarm
		}
		steps.Add(history.Step{Who: access.Who, What: fmt.Sprintf("%s (token %d)", access.Verb(), access.Token), Kind: kind, At: access.At, Passing: true})
	}
	timeline := steps.Draw("Around the pause", accesses[len(accesses)-1].At)
	timeline.Caption = accesses.Summary()
	return timeline
}
