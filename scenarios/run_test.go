package scenarios

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/report"
)

// scripted is a plan whose trials record their number and a check that holds, and then run end.
func scripted(trials int, limit time.Duration, end func(context.Context, *Trial) error) Plan {
	return Plan{
		Section: report.Section{Scenario: "scripted"}, Trials: trials,
		Conclude: func([]report.Result) string { return "All is well." },
		Cases: []Case{{Limit: limit, Run: func(ctx context.Context, t *Trial) error {
			t.measure(lower("number", report.Count), float64(t.index))
			t.check("fine", report.Held, history.Held("looks fine"))
			return end(ctx, t)
		}}},
	}
}

func TestBrokenTrialGivesNoFigureAndNoAssurance(t *testing.T) {
	t.Parallel()
	file := runPlan(t, labtest.Shared(), scripted(3, time.Minute, func(_ context.Context, t *Trial) error {
		if t.index == 1 {
			return errors.New("bad luck")
		}
		return nil
	}))
	expectOutcome(t, file, report.Inconclusive)
	result := file.Results[0]
	expectCheck(t, result, "fine", report.Unknown)
	if got := result.Metrics["number"].Samples; !slices.Equal(got, []float64{0, 2}) {
		t.Errorf("samples %v", got)
	}
	if result.Unfinished != "1 of 3 trials broke: bad luck" || file.Sections[0].Conclusion == "All is well." {
		t.Errorf("unfinished %q, conclusion %q", result.Unfinished, file.Sections[0].Conclusion)
	}
}

func TestOneViolatingTrialDecidesTheCheck(t *testing.T) {
	t.Parallel()
	file := runPlan(t, labtest.Shared(), scripted(3, time.Minute, func(_ context.Context, t *Trial) error {
		if t.index == 1 {
			t.check("fine", report.Held, history.Violated("not this time"))
		}
		return nil
	}))
	expectOutcome(t, file, report.Finding)
	if got := file.Results[0].Checks["fine"].Evidence; got != "not this time (violated in 1 of 3 trials)" {
		t.Errorf("evidence %q", got)
	}
}

func TestTrialThatHangsIsEnded(t *testing.T) {
	t.Parallel()
	file := runPlan(t, labtest.Shared(), scripted(1, 100*time.Millisecond, func(ctx context.Context, _ *Trial) error {
		<-ctx.Done()
		return ctx.Err()
	}))
	if got := file.Results[0].Unfinished; got != "did not finish within 100ms" {
		t.Errorf("unfinished %q", got)
	}
}

func TestTrialDisturbedByARaftElectionDoesNotCount(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, 3)
	file := runPlan(t, l, scripted(1, time.Minute, func(ctx context.Context, trial *Trial) error {
		for _, m := range l.Members() {
			client := must(trial.Connect(lab.Via(m.Endpoint)))
			if status := must(client.Status(ctx, m.Endpoint)); status.Leader == status.Header.MemberId {
				members := must(client.MemberList(ctx)).Members
				heir := members[0].ID
				if heir == status.Leader {
					heir = members[1].ID
				}
				_, err := client.MoveLeader(ctx, heir)
				return err
			}
		}
		return errors.New("found no leader")
	}))
	if result := file.Results[0]; !strings.Contains(result.Unfinished, "new leader") || len(result.Metrics) > 0 {
		t.Errorf("got %+v", result)
	}
}
