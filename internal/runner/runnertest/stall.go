package runnertest

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/fault"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/report"
)

// StallLater freezes a lab's members for a while, unless ctx ends first. It returns at once.
func StallLater(ctx context.Context, l *lab.Lab, after, length time.Duration) {
	for _, m := range l.Members() {
		go func() {
			if await.Sleep(ctx, after) != nil {
				return
			}
			if frozen, err := fault.Freeze.Inject(ctx, m); err == nil {
				_ = frozen.HealAfter(context.WithoutCancel(ctx), length)
			}
		}()
	}
}

// ExpectRepeated runs one trial of a case, and fails the test unless it went well after a try
// that a stall had spoiled. If the machine paused as well, that is the reason given.
func ExpectRepeated(t testing.TB, l *lab.Lab, c runner.Case) report.Result {
	t.Helper()
	file := RunStudy(t, l, runner.Study{Plans: []runner.Plan{{Trials: 1, Cases: []runner.Case{c}}}})
	ExpectOutcome(t, file, report.AsExpected)
	if notes := strings.Join(file.Results[0].Notes, " "); !strings.Contains(notes, "etcd stalled") && !strings.Contains(notes, "stood still") {
		t.Errorf("the trial was not repeated for its stall: %+v", file.Results[0])
	}
	return file.Results[0]
}
