package runner

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/report"
)

// results turns the trials of a study, as they end, into its result file.
type results struct {
	study    Study
	observer Observer
	env      report.Env
	cases    []*caseRun

	mu          sync.Mutex
	done, total int
	announced   time.Time
}

func newResults(study Study, target lab.Config, observer Observer) *results {
	r := &results{study: study, observer: observer}
	for i := range study.Plans {
		for _, c := range study.Plans[i].Cases {
			run := newCaseRun(&study.Plans[i], c, len(r.cases), target)
			r.cases = append(r.cases, run)
			r.total += run.planned()
		}
	}
	r.announce()
	return r
}

func (r *results) announce() {
	done, total := r.done, r.total
	for _, c := range r.cases {
		done, total = done+c.innerEnded, total+c.innerPlanned
	}
	r.announced = time.Now()
	r.observer.Advanced(done, total, func() report.File { return r.file("still running when this was saved") })
}

// advance counts the trials that one of a case's trials runs itself.
func (r *results) advance(c *caseRun, ended, planned int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.innerEnded, c.innerPlanned = ended, planned; time.Since(r.announced) > time.Second {
		r.announce()
	}
}

func (r *results) casesOf(plan *Plan) []*caseRun {
	return slices.DeleteFunc(slices.Clone(r.cases), func(c *caseRun) bool { return c.plan != plan })
}

// add enters a trial's record, or why it broke.
func (r *results) add(c *caseRun, index int, record report.Result, broke error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c.add(index, record, broke)
	r.done++
	r.announce()
	if c.ended() == c.planned() {
		r.observer.CaseEnded(c.result())
	}
}

// repeat enters that an attempt was thrown away, but for the safety violations that it saw.
func (r *results) repeat(c *caseRun, t *Trial, cause disturbance) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.repeats[cause]++; cause == Doubt {
		c.doubted = append(c.doubted, t.Index)
	}
	c.earlier[t.Index] = append(c.earlier[t.Index], only(t.record, unsafe))
	if t.excused != "" {
		c.merged.Notes = append(c.merged.Notes, t.excused)
	}
}

func (r *results) doubted(c *caseRun, index int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Contains(c.doubted, index)
}

// file has every trial that has ended. whyStopped is used if some have not.
func (r *results) file(whyStopped string) report.File {
	file := report.File{Schema: report.Schema, Env: r.env, Results: []report.Result{}}
	if r.done < r.total {
		file.Stopped = whyStopped + r.missingCases()
	}
	for i := range r.study.Plans {
		plan := &r.study.Plans[i]
		var results []report.Result
		for _, c := range r.casesOf(plan) {
			if c.ended() > 0 {
				results = append(results, c.result())
			}
		}
		if len(results) > 0 {
			section, whole := plan.Section, len(results) == len(plan.Cases)
			results = fold(results, plan.Fold)
			section.Answer = answer(plan, results, whole)
			file.Sections = append(file.Sections, section)
			file.Results = append(file.Results, results...)
		}
	}
	if r.study.Interpret != nil {
		r.study.Interpret(&file)
	}
	return file
}

// missingCases names the first of the cases that a file lacks, and counts the rest.
func (r *results) missingCases() string {
	missing := slices.DeleteFunc(slices.Clone(r.cases), func(c *caseRun) bool { return c.ended() > 0 })
	if len(missing) == 0 || len(missing) == len(r.cases) {
		return ""
	}
	return fmt.Sprintf("; no trial had finished in %d of %d cases, which are not shown (the first is %s %s)",
		len(missing), len(r.cases), missing[0].plan.Section.Scenario, missing[0].Params)
}

// fold merges the results that differ only in one parameter.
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
			i, folded = len(folded), append(folded, NewResult(part.Scenario, params))
		}
		if part.Unfinished != "" {
			part.Unfinished = part.Params[param] + ": " + part.Unfinished
		}
		for j, note := range part.Notes {
			part.Notes[j] = part.Params[param] + ": " + note
		}
		if err := folded[i].Merge(part); err != nil {
			folded[i].Unfinished = err.Error()
		}
	}
	return folded
}

// answer is empty unless all came out as expected. The report's verdict then says what did not.
func answer(plan *Plan, results []report.Result, whole bool) string {
	if plan.Answer == nil || !whole || slices.ContainsFunc(results, func(r report.Result) bool { return r.Outcome() != report.AsExpected }) {
		return ""
	}
	return plan.Answer(results)
}

// failedChecks names the checks of a result that are findings.
func failedChecks(result report.Result) string {
	names := slices.Sorted(maps.Keys(result.Checks))
	return strings.Join(slices.DeleteFunc(names, func(name string) bool { return result.Checks[name].Outcome() != report.Finding }), ", ")
}
