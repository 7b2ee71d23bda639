package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/subject"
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
	var decisive []string
	var covered []report.Result
	for _, name := range names {
		s, failed := standingOf(results[name], blind || file.Stopped != "")
		if s == passed || s == unreliable {
			covered = append(covered, results[name]...)
		}
		groups[s], decisive = append(groups[s], name), failed
	}
	var sentences []string
	say := func(s standing, one, several string) {
		if len(groups[s]) == 0 {
			return
		}
		sentence := byOwner(groups[s], results) + " " + words.Form(len(groups[s]), one, several)
		if len(names) == 1 && decisive != nil { // Of several subjects, the table says it better.
			sentence += words.When(s == open, ", and it failed ") + words.When(s != open, ": it failed ") + words.And(words.FirstFew(decisive, 4))
		}
		sentences = append(sentences, sentence+".")
	}
	say(unsafe, "is not safe", "are not safe")
	say(unreliable, "is not reliable, though none of its failures is one of safety", "are not reliable, though none of their failures is one of safety")
	say(open, "has no verdict, because not every check could be decided", "have no verdict, because not every check could be decided")
	say(passed, "passed everything that was tried", "passed everything that was tried")
	sentences = append(sentences, coverage(covered)...)
	if blind {
		sentences = append(sentences, "The control, which is broken on purpose, did not fail, so the traps may have missed other failures too.")
	}
	if len(groups[passed])+len(groups[unreliable]) > 0 && len(skipped) > 0 {
		sentences = append(sentences, "That does not show safety, since --traps skipped "+words.And(skipped)+".")
	}
	for i := range file.Sections {
		file.Sections[i].Answer = ""
	}
	if len(file.Sections) > 0 {
		file.Sections[0].Answer, file.Sections[0].Final = strings.Join(sentences, " "), true
	}
}

// nameOwners says in each result whose its subject is.
func nameOwners(file *report.File, subjects []subject.Subject) {
	for i, result := range file.Results {
		for _, s := range subjects {
			switch {
			case s.Name != result.Params["subject"] || s.Control:
			case s.Flags != nil:
				file.Results[i].Owner = report.Yours
			case s.Stock:
				file.Results[i].Owner = report.Etcds
			default:
				file.Results[i].Owner = report.Ours
			}
		}
	}
}

// byOwner lists subjects with whose they are: "etcdlab's cas and queue, and etcd's mutex". The user's
// need no introduction.
func byOwner(names []string, results map[string][]report.Result) string {
	var lists []string
	for _, owner := range []report.Owner{"", report.Yours, report.Ours, report.Etcds} {
		if theirs := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return results[name][0].Owner != owner }); len(theirs) > 0 {
			lists = append(lists, words.Join(" ", words.When(owner != report.Yours, string(owner)), words.And(theirs)))
		}
	}
	return strings.Join(lists, ", and ")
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
		return unsafe, words.Distinct(ofSafety)
	case inDoubt:
		return open, words.Distinct(all)
	case all != nil:
		return unreliable, words.Distinct(all)
	default:
		return passed, nil
	}
}

// failures returns the traps that a subject failed, in the order of the matrix, and the mistakes that
// the search found. A severity keeps them to that one.
func failures(result report.Result, severity report.Severity) (names []string) {
	for _, name := range words.Distinct(append(trap.Names(), slices.Sorted(maps.Keys(result.Checks))...)) {
		if check := result.Checks[name]; check.Observed == report.Violated && !result.SumsUp(name) && cmp.Or(severity, check.Severity) == check.Severity {
			names = append(names, name[strings.Index(name, report.CauseSeparator)+1:])
		}
	}
	return names
}

// coverage says what a pass of the search covers.
func coverage(results []report.Result) []string {
	results = slices.DeleteFunc(results, func(result report.Result) bool {
		_, searched := result.Metrics["schedules"]
		return !searched
	})
	if len(results) == 0 {
		return nil
	}
	count := func(metric, noun string) string {
		least, most := bench.Median(slices.MinFunc(results, bench.ByMedian(metric)), metric), bench.Median(slices.MaxFunc(results, bench.ByMedian(metric)), metric)
		return words.When(least < most, fmt.Sprint(int(least), " to ")) + words.Plural(int(most), noun)
	}
	return []string{fmt.Sprintf("The %s struck %s of %s with %s of fault, in %s.", results[0].Scenario, count("steps", "step"),
		cmp.Or(words.When(len(results) > 1, "each"), results[0].Params["subject"]), count("fault_kinds", "kind"), count("schedules", "schedule"))}
}
