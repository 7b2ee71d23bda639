package scenarios

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/etcdlab/etcdlab/report"
)

// ledger turns the trials of a study, as they end, into its result file.
type ledger struct {
	study    Study
	observer Observer
	env      report.Env
	cases    []*tally

	mu          sync.Mutex
	results     map[*tally]report.Result
	done, total int
}

func newLedger(study Study, observer Observer) *ledger {
	l := &ledger{study: study, observer: observer, results: map[*tally]report.Result{}}
	for i := range study.Plans {
		plan := &study.Plans[i]
		for _, c := range plan.Cases {
			t := &tally{plan: plan, Case: c, number: len(l.cases)}
			l.cases = append(l.cases, t)
			l.total += t.planned()
		}
	}
	observer.Advanced(0, l.total)
	return l
}

func (l *ledger) casesOf(plan *Plan) []*tally {
	return slices.DeleteFunc(slices.Clone(l.cases), func(c *tally) bool { return c.plan != plan })
}

// add enters a trial's record, or why it broke.
func (l *ledger) add(c *tally, record report.Result, broke error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if broke != nil {
		c.broken = append(c.broken, broke)
		if record.Outcome() == report.Finding && !errors.Is(broke, errDisturbed) {
			c.findings = append(c.findings, record)
		}
	} else {
		c.clean = append(c.clean, record)
	}
	l.done++
	l.observer.Advanced(l.done, l.total)
	if c.finished() {
		l.results[c] = c.result()
		l.observer.CaseEnded(l.results[c], l.file("still running when this was saved"))
	}
}

// repeat enters that an attempt was thrown away.
func (l *ledger) repeat(c *tally) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c.repeats++
}

// close returns the final file. cause is why the run ended early, if it did.
func (l *ledger) close(cause error) report.File {
	if cause == nil {
		return l.file("")
	}
	for _, c := range l.cases {
		// Of trials that ran side by side only the quickest have ended, and they would mislead.
		if !c.finished() && !c.plan.SideBySide && len(c.clean) > 0 {
			l.results[c] = c.result()
		}
	}
	return l.file(cause.Error())
}

func (l *ledger) file(whyStopped string) report.File {
	file := report.File{Schema: report.Schema, Env: l.env, Results: []report.Result{}}
	if l.done < l.total {
		file.Stopped = whyStopped
	}
	for i := range l.study.Plans {
		plan := &l.study.Plans[i]
		var results []report.Result
		repeats := 0
		for _, c := range l.casesOf(plan) {
			repeats += c.repeats
			if result, ok := l.results[c]; ok {
				results = append(results, result)
			}
		}
		if len(results) > 0 {
			section := plan.Section
			whole := len(results) == len(plan.Cases)
			results = fold(results, plan.Fold)
			section.Conclusion = conclude(plan, results, whole)
			if repeats > 0 {
				section.About += fmt.Sprintf(" Attempts thrown away and repeated because of an unplanned Raft election: %d.", repeats)
			}
			file.Sections = append(file.Sections, section)
			file.Results = append(file.Results, results...)
		}
	}
	if l.study.Interpret != nil {
		l.study.Interpret(&file)
	}
	return file
}

// fold merges the checks and timelines of results that differ only in one parameter.
func fold(results []report.Result, param string) []report.Result {
	if param == "" {
		return results
	}
	var folded []report.Result
	for _, part := range results {
		params := maps.Clone(part.Params)
		delete(params, param)
		i := slices.IndexFunc(folded, func(r report.Result) bool { return maps.Equal(r.Params, params) })
		if i < 0 {
			i, folded = len(folded), append(folded, newRecord(part.Scenario, params))
		}
		maps.Copy(folded[i].Checks, part.Checks)
		folded[i].Timelines = append(folded[i].Timelines, part.Timelines...)
		if part.Unfinished != "" && folded[i].Unfinished == "" {
			folded[i].Unfinished = part.Params[param] + ": " + part.Unfinished
		}
	}
	return folded
}
