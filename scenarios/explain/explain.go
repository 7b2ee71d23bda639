// Package explain demonstrates etcd step by step. Its sentences are fixed; the requests and replies
// that it shows are taken from the wire, and the tables are read from etcd.
package explain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/lab"
)

// Topics are in the order in which a newcomer should take them.
var Topics = []Topic{revisionsTopic, watchTopic, leaseTopic, casTopic, queueTopic, fencingTopic, electionTopic, discoveryTopic, raftTopic}

// Topic is one demonstration.
type Topic struct {
	Name, Summary string
	// Members is the size of the cluster that the topic takes apart, if it does.
	Members int
	script  func(*demo) []step
}

// A step may be followed by a pause of any length, so whatever depends on time happens within one.
type step struct {
	says string
	does func() error
}

const (
	stepLimit = 30 * time.Second
	// settleTime is how long to wait for what a step sets off: events, and the watches that the libraries open.
	settleTime = 250 * time.Millisecond
)

// Play performs the topic on a lab and writes it to out. It calls pause between steps.
func (t Topic) Play(ctx context.Context, l *lab.Lab, out io.Writer, pause func(context.Context) error) (err error) {
	ctx, release := await.Either(ctx, l.Healthy())
	defer release()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	sandbox := l.NewSandbox(ctx)
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		if closeErr := sandbox.Close(); err == nil {
			err = closeErr
		}
	}()

	d := &demo{ctx: ctx, lab: l, sandbox: sandbox, transcript: &transcript{prefix: sandbox.Prefix}}
	steps := t.script(d)
	if err := d.open(t.Members > 0); err != nil {
		return err
	}
	if _, err := io.WriteString(out, t.heading(sandbox.Prefix)); err != nil {
		return err
	}
	for i, s := range steps {
		if i > 0 {
			if err := pause(ctx); err != nil {
				return err
			}
		}
		overdue := time.AfterFunc(stepLimit, func() { stop(fmt.Errorf("step %d did not finish within %v", i+1, stepLimit)) })
		err := d.perform(s, fmt.Sprintf("%d/%d ", i+1, len(steps)), out)
		overdue.Stop()
		if err != nil {
			return fmt.Errorf("step %d: %w", i+1, err)
		}
	}
	return nil
}

func (t Topic) heading(prefix string) string {
	return hang("", t.Name+": "+t.Summary) + "\n" + hang("",
		"This runs on a real etcd: → is a request, ← is what etcd sends, and · is a remark. Keys are shown without their prefix "+prefix+
			" and leases by the last four digits of their ID.")
}

// perform writes the sentence first, since the step may take seconds.
func (d *demo) perform(s step, number string, out io.Writer) error {
	if _, err := io.WriteString(out, "\n"+hang(number, s.says)); err != nil {
		return err
	}
	if err := s.does(); err != nil {
		return err
	}
	if err := await.Sleep(d.ctx, settleTime); err != nil {
		return err
	}
	shown := d.transcript.flush()
	for _, view := range d.views {
		table, err := view()
		if err != nil {
			return err
		}
		shown += "\n" + table
	}
	_, err := io.WriteString(out, shown)
	return err
}

// refused turns the error that a step means to provoke into success, and success into an error.
func refused(err, want error) error {
	switch {
	case errors.Is(err, want):
		return nil
	case err == nil:
		return fmt.Errorf("expected the refusal %q, but the request succeeded", want.Error())
	default:
		return err
	}
}
