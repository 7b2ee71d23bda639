package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/cheggaaa/pb/v3"

	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

// countPeriod is how often a log is told how many trials have ended.
const countPeriod = 10 * time.Second

// progress shows a bar on a terminal and lines elsewhere, and saves after each trial.
type progress struct {
	out     io.Writer
	bar     *pb.ProgressBar
	logged  string
	save    func(report.File) error
	counted time.Time
	began   time.Time
}

func newProgress(out io.Writer, save func(report.File) error) *progress {
	p := &progress{out: out, save: save, counted: time.Now(), began: time.Now()}
	if isTerminal(out) {
		p.bar = pb.ProgressBarTemplate(`{{counters . }} trials {{bar . "[" "=" ">" " " "]"}} {{etime . }}{{string . "left"}}`).New(0).
			SetWriter(out).SetMaxWidth(80).Set(pb.CleanOnFinish, true).Start()
	}
	return p
}

func (p *progress) Advanced(done, total int, soFar func() report.File) {
	if done > 0 {
		_ = p.save(soFar()) // If the failure lasts, the final save reports it.
	}
	if p.bar != nil {
		p.bar.SetTotal(int64(total)).SetCurrent(int64(done)).Set("left", p.estimate(done, total))
	} else if done < total && time.Since(p.counted) >= countPeriod {
		p.counted = time.Now()
		fmt.Fprintf(p.out, "%d of %d trials have ended%s.\n", done, total, p.estimate(done, total))
	}
}

// estimate says how long the trials that are planned so far will take, if that is long.
func (p *progress) estimate(done, total int) string {
	left := time.Since(p.began) * time.Duration(total-done) / time.Duration(max(done, 1))
	// Trials that run side by side end in bursts, so the first minute says little about the pace.
	if done == 0 || min(left, time.Since(p.began)) < time.Minute {
		return ""
	}
	return fmt.Sprintf(", and about %.0f min remain", left.Minutes())
}

func (p *progress) CaseEnded(result report.Result) {
	if p.bar == nil && result.Outcome() != report.AsExpected {
		p.logged = progressLine(result)
		fmt.Fprintln(p.out, "etcdlab:", p.logged)
	}
}

// finish returns the last trouble that was logged, so that the program need not end by repeating it.
func (p *progress) finish() string {
	if p.bar != nil {
		p.bar.Finish()
	}
	return p.logged
}

// progressLine says what kept a case from being as expected.
func progressLine(result report.Result) string {
	name := words.Join(" ", result.Scenario, result.Params.String())
	if result.Outcome() == report.Inconclusive && result.Unfinished != "" {
		return fmt.Sprintf("the case %s is unfinished: %s", name, result.Unfinished)
	}
	checks := slices.Sorted(maps.Keys(result.Checks))
	worst := checks[slices.IndexFunc(checks, func(check string) bool {
		return result.Checks[check].Outcome() == result.Outcome()
	})]
	check := result.Checks[worst]
	verdict := map[report.Verdict]string{report.Held: "passed, though it was meant to fail", report.Violated: "failed"}[check.Observed]
	return fmt.Sprintf("in the case %s, %s %s: %s", name, worst, cmp.Or(verdict, "is unknown"), check.Evidence)
}
