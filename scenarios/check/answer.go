package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/scenarios/check/trap"
)

// standing is what all of a subject's results amount to.
type standing int

const (
	passed standing = iota
	unreliable
	open
	unsafe
)

// answer says which subjects are safe. skipped are the traps for safety that the user left out.
func answer(file *report.File, skipped []string) {
	var names []string
	results, blind := map[string][]report.Result{}, false
	for _, result := range file.Results {
		name := result.Params["subject"]
		switch {
		case result.Control:
			blind = len(failures(result, "")) == 0
			continue
		case results[name] == nil:
			names = append(names, name)
		}
		results[name] = append(results[name], result)
	}
	var groups [unsafe + 1][]string
	var covered []string
	for _, name := range names {
		s, failed := standingOf(results[name], blind || file.Stopped != "")
		if s == passed {
			covered = append(covered, coverage(results[name])...)
		} else if len(failed) > 0 {
			name += " (" + strings.Join(failed, ", ") + ")"
		}
		groups[s] = append(groups[s], name)
	}
	var sentences []string
	say := func(names []string, one, several string) {
		if len(names) == 1 {
			sentences = append(sentences, names[0]+" "+one+".")
		} else if len(names) > 1 {
			sentences = append(sentences, words.And(names)+" "+several+".")
		}
	}
	say(groups[unsafe], "is not safe", "are not safe")
	say(groups[unreliable], "failed only for liveness or availability", "failed only for liveness or availability")
	say(groups[open], "could not be judged in full", "could not be judged in full")
	say(groups[passed], "passed everything that was tried", "passed everything that was tried")
	sentences = append(sentences, covered...)
	if len(groups[passed])+len(groups[unreliable]) > 0 && len(skipped) > 0 {
		sentences = append(sentences, "That does not show safety, since --traps skipped "+words.And(skipped)+".")
	}
	for i := range file.Sections {
		file.Sections[i].Answer = ""
	}
	if len(file.Sections) > 0 {
		file.Sections[0].Answer = strings.Join(sentences, " ")
	}
}

// standingOf also returns the failures that decide the standing.
func standingOf(results []report.Result, inDoubt bool) (standing, []string) {
	var all, ofSafety []string
	for _, result := range results {
		all, ofSafety = append(all, failures(result, "")...), append(ofSafety, failures(result, report.Safety)...)
		inDoubt = inDoubt || result.Unfinished != ""
		for _, check := range result.Checks {
			inDoubt = inDoubt || check.Outcome() == report.Inconclusive
		}
	}
	switch {
	case ofSafety != nil:
		return unsafe, distinct(ofSafety)
	case inDoubt:
		return open, distinct(all)
	case all != nil:
		return unreliable, distinct(all)
	default:
		return passed, nil
	}
}

func distinct(names []string) (once []string) {
	for _, name := range names {
		if !slices.Contains(once, name) {
			once = append(once, name)
		}
	}
	return once
}

// failures returns the traps that a subject failed, in the order of the matrix, and the mistakes that
// the search found. A severity keeps them to that one.
func failures(result report.Result, severity report.Severity) (names []string) {
	for _, name := range distinct(append(trap.Names(), slices.Sorted(maps.Keys(result.Checks))...)) {
		if check := result.Checks[name]; check.Observed == report.Violated && !result.SumsUp(name) && cmp.Or(severity, check.Severity) == check.Severity {
			names = append(names, name[strings.Index(name, report.CauseSeparator)+1:])
		}
	}
	return names
}

// coverage says what a pass of the search covers, and repeats what qualifies it.
func coverage(results []report.Result) (sentences []string) {
	for _, result := range results {
		count := func(metric, noun string) string { return words.Plural(int(bench.Median(result, metric)), noun) }
		if _, searched := result.Metrics["schedules"]; searched {
			sentences = append(sentences, fmt.Sprintf("The %s struck %s of %s with %s of fault, in %s.",
				result.Scenario, count("steps", "step"), result.Params["subject"], count("fault_kinds", "kind"), count("schedules", "schedule")))
		}
	}
	return sentences
}
