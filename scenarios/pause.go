package scenarios

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/report"

	"github.com/etcdlab/etcdlab/internal/clock"
)

const (
	cueRead  lab.CueName = "read"
	cueWrite lab.CueName = "write"
)

// incrementer keeps adding one to the parent's counter. It does not ask whether it still holds:
// a pause can always strike just after asking.
var incrementer = lab.NewRole("incrementer", func(ctx context.Context, stage lab.Stage, at seat) error {
	held, err := enter(ctx, stage, at)
	for err == nil {
		err = increment(ctx, stage.Line, held.Token())
	}
	return err
})

func increment(ctx context.Context, parent *lab.Line, token locks.Token) error {
	read, err := parent.Ask(ctx, lab.Cue{Name: cueRead, Token: int64(token)})
	if err == nil {
		_, err = parent.Ask(ctx, lab.Cue{Name: cueWrite, Token: int64(token), Value: read.Value + 1})
	}
	return err
}

var (
	errPauseMissed = errors.New("the lock had not passed on when the pause ended, which proves nothing; use a longer --pause")
	errNoExclusion = errors.New("the lock let B in before A was frozen, so it does not exclude")
)

// pauseHolder lets A make one increment and read for a second, and freezes it before the write.
// Meanwhile B gets the lock, and makes an increment of its own.
func pauseHolder(ctx context.Context, t *runner.Trial, at seat, pause time.Duration, mode fencing, order wakeOrder) (record paused, err error) {
	resource := &counter{fencing: mode}
	a, since, err := at.cast.victim(ctx, t, at.of("A"), incrementing)
	if err != nil {
		return record, err
	}
	record.aEntered = since
	waiting, err := lineUp(ctx, t, at, "B")
	if err != nil {
		return record, err
	}
	record.bWaited = clock.Now()
	if err := t.Settle(ctx); err != nil {
		return record, err
	}
	for _, access := range []lab.CueName{cueRead, cueWrite} {
		if err := resource.answer(ctx, a, access, nil); err != nil {
			return record, err
		}
	}
	err = resource.answer(ctx, a, cueRead, func() (err error) {
		record.frozen, err = a.Freeze()
		return err
	})
	if err != nil {
		return record, err
	}

	frozen, thaw := context.WithTimeoutCause(ctx, pause+at.slack(), errPauseMissed)
	defer thaw()
	b, err := waiting.next(frozen)
	if err != nil {
		return record, err
	}
	if record.bEntered = b.From; b.From < record.frozen {
		return record, errNoExclusion
	}
	read := resource.read("B", b.held.Token())
	writeB := func() { resource.write("B", b.held.Token(), read.Value+1) }
	if order == lateOrder {
		writeB()
	}

	<-frozen.Done()
	if record.thawed, err = a.Thaw(); err != nil {
		return record, err
	}
	// A wrapper that wakes may stop its job before the write.
	if err := resource.answer(ctx, a, cueWrite, nil); err != nil && !errors.Is(err, lab.ErrJobEnded) {
		return record, err
	}
	if order == betweenOrder {
		writeB()
	}
	record.accesses = resource.accesses()
	return record, b.held.Release(ctx)
}

// answer serves A's next access. beforeReply, if set, runs while A waits for the outcome.
func (c *counter) answer(ctx context.Context, a victim, name lab.CueName, beforeReply func() error) error {
	cue, err := a.Expect(ctx, name)
	if err != nil {
		return err
	}
	if name == cueRead {
		cue.Value = c.read("A", locks.Token(cue.Token)).Value
	} else {
		c.write("A", locks.Token(cue.Token), cue.Value)
	}
	if beforeReply != nil {
		if err := beforeReply(); err != nil {
			return err
		}
	}
	return a.Say(cue)
}

// paused is the record of pauseHolder.
type paused struct {
	aEntered, bWaited, frozen, bEntered, thawed clock.Instant
	accesses                                    history.Accesses
}

func (p paused) tell(story *history.Story) {
	story.Add(history.Step{Who: "A", What: "holds", Kind: report.SpanActive, At: p.aEntered, Lasting: true})
	story.Add(history.Step{Who: "B", What: "waits", Kind: report.SpanWaiting, At: min(p.bWaited, p.bEntered), Lasting: true})
	story.Add(history.Step{Who: "A", What: "is frozen", Kind: report.SpanFault, At: p.frozen, Lasting: true})
	story.Add(history.Step{Who: "B", What: "holds", Kind: report.SpanActive, At: p.bEntered, Lasting: true})
	story.Add(history.Step{Who: "A", What: "wakes", Kind: report.SpanActive, At: p.thawed, Lasting: true})
	for i, access := range p.accesses {
		kind := report.SpanActive
		switch {
		case !access.Write:
			continue
		case access.Refused:
			kind = report.SpanRefused
		case p.accesses[:i+1].LostUpdates() > p.accesses[:i].LostUpdates():
			kind = report.SpanHarm
		}
		story.Add(history.Step{Who: access.Who, What: fmt.Sprintf("%s (token %d)", access.Verb(), access.Token), Kind: kind, At: access.At, Passing: true})
	}
}

func (p paused) timeline() report.Timeline {
	var story history.Story
	p.tell(&story)
	timeline := story.Timeline("Around the pause", p.accesses[len(p.accesses)-1].At)
	timeline.Caption = p.accesses.Story()
	return timeline
}
