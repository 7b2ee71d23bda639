// Package benchfencing freezes a lock's holder between a read and a write, and sees whether an update is lost.
package benchfencing

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/fault"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/subject/counter"
	"github.com/etcdlab/etcdlab/report"
)

// Order is where the woken holder's write lands among its successor's accesses.
type Order string

// The orders.
const (
	Late    Order = "late"    // B reads, B writes, A writes
	Between Order = "between" // B reads, A writes, B writes
)

// Script is one pause. A makes one increment and reads for a second, and is frozen before the
// write. Meanwhile B gets the lock, and makes an increment of its own. A writes as soon as it wakes,
// without asking whether it still holds, since a pause can always strike just after it has asked.
type Script struct {
	Lock subject.Subject
	// The pause may go on for Overtime if the lock has not passed on by its end.
	TTL, Pause, Overtime time.Duration
	Fencing              counter.Fencing
	Order                Order
}

// Case returns the case that performs the script.
func (s Script) Case(conditions lab.Conditions) runner.Case {
	return runner.Case{
		Params: report.Params{
			"lock": s.Lock.Name, "ttl": s.TTL.String(), "pause": s.Pause.String(), "fencing": string(s.Fencing), "order": string(s.Order),
		},
		TTL: s.TTL, Limit: s.limit(conditions), Processes: max(1, 2*s.Lock.Cost()), Control: s.Fencing == counter.Unfenced, Run: s.run,
	}
}

func (s Script) limit(conditions lab.Conditions) time.Duration {
	return (s.Pause + s.Overtime + conditions.Scale(30*time.Second)).Truncate(time.Second)
}

// expected allows that a resource which checks only writes has not seen B's token yet when A's write comes first.
func (s Script) expected() report.Verdict {
	if s.Fencing == counter.Unfenced || s.Fencing == counter.FencedWrites && s.Order == Between {
		return report.Violated
	}
	return report.Held
}

func (s Script) run(ctx context.Context, t *runner.Trial) error {
	var steps history.Timeline
	victim, a, b, err := s.startClients(ctx, t, &steps)
	if err != nil {
		return err
	}
	resource := counter.New(s.Fencing)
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

	frozen, stop := context.WithTimeout(ctx, s.Pause+s.Overtime)
	defer stop()
	_, missed := await.Receive(frozen, b.Done)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case missed != nil:
		t.Check(bench.NoLostUpdate, s.expected(), history.Unknown("the lock had not passed on after %v, which proves nothing; use a longer --pause", s.Pause+s.Overtime))
		return nil
	case b.Err != nil:
		return fmt.Errorf("waiting for the lock: %w", b.Err)
	case b.At < beforeFreeze:
		t.Check(bench.MutualExclusion, report.Held, history.Violated("B entered while A held, before A was frozen"))
		return nil
	case s.Overtime > 0 && b.At.Sub(freeze.Struck) > s.Pause:
		t.Note("The pause was lengthened until the lock had passed on.")
	}

	readByB := resource.Read("B", b.Hold.Token)
	if s.Order == Late {
		resource.Write("B", b.Hold.Token, readByB.Value+1)
	}
	if err := freeze.HealAfter(ctx, s.Pause); err != nil {
		return err
	}
	resource.Write("A", a.Token, readByA.Value+1)
	if s.Order == Between {
		resource.Write("B", b.Hold.Token, readByB.Value+1)
	}

	accesses := resource.Accesses()
	t.Measure(runner.Lower("lost_updates", report.Count), float64(accesses.LostUpdates()))
	t.Check(bench.NoLostUpdate, s.expected(), accesses.NoLostUpdate())
	steps.Add(history.Step{Who: "A", What: "is frozen", Kind: report.SpanFault, At: freeze.Struck, Lasting: true})
	steps.Add(history.Step{Who: "B", What: "holds", Kind: report.SpanActive, At: b.At, Lasting: true})
	steps.Add(history.Step{Who: "A", What: "wakes", Kind: report.SpanActive, At: freeze.Healed, Lasting: true})
	t.Draw(drawWrites(&steps, accesses))
	return nil
}

// startClients returns once A holds and B has been seen to ask. B's lease outlasts the trial, and B starts
// first, so that the script also works for a lock that never renews.
func (s Script) startClients(ctx context.Context, t *runner.Trial, steps *history.Timeline) (fault.Process, *subject.Hold, *subject.Call, error) {
	name, params := t.Prefix+"lock", subject.Params{TTL: s.limit(t.Lab.Config().Conditions), Backoff: subject.DefaultBackoff}
	waiter, err := s.Lock.Open(ctx, t.Sandbox, subject.Options{Params: params})
	if err != nil {
		return nil, nil, nil, err
	}
	params.TTL = s.TTL
	holder, err := s.Lock.Open(ctx, t.Sandbox, subject.Options{Params: params, Victim: true})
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
