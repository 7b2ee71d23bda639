package trap

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

// interpret says which subjects are safe.
func (m Matrix) interpret(file *report.File) {
	var passed, unsafe, unreliable, open []string
	blind := false
	for i, result := range file.Results {
		name, failed := result.Params["subject"], failures(result)
		if len(result.Checks) == 0 && result.Unfinished == "" {
			file.Results[i].Unfinished = "no trap could land on it"
		}
		safety := slices.DeleteFunc(slices.Clone(failed), func(trap string) bool { return result.Checks[trap].Severity != report.Safety })
		switch {
		case result.Control:
			blind = len(failed) == 0
		case len(safety) > 0:
			unsafe = append(unsafe, fmt.Sprintf("%s (%s)", name, strings.Join(safety, ", ")))
		case !judgedInFull(file.Results[i]) || file.Stopped != "":
			if len(failed) > 0 {
				name += " (which failed " + strings.Join(failed, ", ") + ")"
			}
			open = append(open, name)
		case len(failed) > 0:
			unreliable = append(unreliable, fmt.Sprintf("%s (%s)", name, strings.Join(failed, ", ")))
		default:
			passed = append(passed, name)
		}
	}
	if blind {
		passed, open = nil, slices.Concat(passed, open)
	}
	var sentences []string
	say := func(format string, names []string) {
		if len(names) > 0 {
			sentences = append(sentences, fmt.Sprintf(format, english.WordSeries(names, "and")))
		}
	}
	say("Not safe, because two can hold at once: %s.", unsafe)
	say("Failed only traps for liveness or availability: %s.", unreliable)
	say("Not judged in full: %s.", open)
	say("Passed every trap that was run: %s.", passed)
	if len(passed)+len(unreliable) > 0 {
		say("That does not show safety, since --traps skipped %s.", m.skippedForSafety())
	}
	if len(file.Sections) > 0 {
		file.Sections[0].Answer = strings.Join(sentences, " ")
	}
}

// failures returns the traps that a subject failed, in the order of the matrix.
func failures(result report.Result) []string {
	return slices.DeleteFunc(Names(), func(name string) bool { return result.Checks[name].Observed != report.Violated })
}

func judgedInFull(result report.Result) bool {
	for _, check := range result.Checks {
		if check.Outcome() == report.Inconclusive {
			return false
		}
	}
	return result.Unfinished == ""
}

// skippedForSafety returns the traps for safety that a subject would have met, had the user not named others.
func (m Matrix) skippedForSafety() (names []string) {
	for _, t := range traps {
		meets := func(s subject.Subject) bool {
			return len(t.variantsFor(s, m.others(s))) > 0 && len(s.Lacks(t.needs...)) == 0
		}
		if t.severity == report.Safety && !m.includes(t) && slices.ContainsFunc(m.Subjects, meets) {
			names = append(names, t.name)
		}
	}
	return names
}
