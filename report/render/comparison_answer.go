package render

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/report/compare"
)

// comparisonVerdict says whether NEW is worse. A subject that is as unsafe as before is no worse,
// but it does not get a green banner for that.
func comparisonVerdict(c compare.Comparison) statement {
	tones := [...]tone{report.AsExpected: good, report.Inconclusive: doubtful, report.Finding: bad}
	v := statement{Text: conclusion(c), Tone: tones[c.Outcome()]}
	unsafe := 0
	for _, change := range c.Cases {
		for _, check := range change.Checks {
			if check.New.Observed == report.Violated && check.New.Severity == report.Safety {
				unsafe++
			}
		}
	}
	if unsafe > 0 && v.Tone == good {
		v.Tone = doubtful
		v.Text += " NEW has " + words.Plural(unsafe, "expected failure") + " of safety."
	}
	return v
}

func conclusion(c compare.Comparison) string {
	counts, decided := map[compare.Ruling]int{}, 0
	for _, ruling := range c.Rulings() {
		counts[ruling]++
		if ruling.Decisive() {
			decided++
		}
	}
	measures := words.Plural(decided, "measure")
	switch {
	case counts[compare.Regressed] > 0:
		return fmt.Sprintf("Failed: NEW is worse than OLD, with %s in %s.", words.Plural(counts[compare.Regressed], "regression"), measures)
	case counts[compare.Failing] > 0:
		return fmt.Sprintf("Failed: NEW fails %s that should pass.", words.Plural(counts[compare.Failing], "check"))
	case !slices.ContainsFunc(c.Cases, func(change compare.CaseChange) bool { return change.Unmatched == "" }):
		return "Inconclusive: the runs have no case in common. Measure both with the same flags."
	case counts[compare.NotJudged] > 0:
		return fmt.Sprintf("Inconclusive: %s could not be judged, because %s. Measure both sides alike, or leave speeds out with --portable.",
			words.Plural(counts[compare.NotJudged], "speed"), differences[c.Unlike])
	case counts[compare.TooFewTrials] > 0:
		return fmt.Sprintf("Inconclusive: there are too few trials for %s. Measure both sides with --trials %d or more.",
			words.Plural(counts[compare.TooFewTrials], "metric"), compare.MinTrials)
	case len(c.Gaps) > 0:
		return "Inconclusive: a run is incomplete. Measure it again."
	case counts[compare.LeftOut] > 0:
		return fmt.Sprintf("Inconclusive: NEW leaves out %s that OLD ran.", words.Plural(counts[compare.LeftOut], "check"))
	case counts[compare.Missing] > 0:
		return "Inconclusive: NEW lacks some of what OLD measured. Measure both with the same flags."
	case counts[compare.MaybeDrift] > 0:
		return fmt.Sprintf("Inconclusive: NEW is worse in %s, but a run has no reference to tell that from a slower machine. "+
			"Save short runs of OLD and NEW in turns to two folders, and compare those.", words.Plural(counts[compare.MaybeDrift], "speed"))
	case counts[compare.Suspect] > 0:
		return fmt.Sprintf("Inconclusive: %s may have regressed. Measure both sides with --trials %d.",
			words.Plural(counts[compare.Suspect], "metric"), 2*suspectTrials(c))
	case counts[compare.Undecided] > 0:
		return fmt.Sprintf("Inconclusive: %s could not be judged.", words.Plural(counts[compare.Undecided], "measure"))
	case decided == 0 && !c.GatesSpeed:
		return "Inconclusive: these runs have only speeds, and nothing that carries across machines or set-ups. Measure both sides alike."
	case decided == 0:
		return "Inconclusive: the runs share no headline metric, and no check that could fail."
	}
	text := "Passed: NEW is no worse than OLD, with no regression in " + measures + "."
	if !c.GatesSpeed {
		text = "Passed: there is no regression in " + measures + ", but speeds were not judged, so NEW may be slower."
	}
	if counts[compare.Noise] > 0 {
		text += fmt.Sprintf(" %s moved past the threshold, but within the noise.", words.Plural(counts[compare.Noise], "figure"))
	}
	if counts[compare.Drift] > 0 {
		text += fmt.Sprintf(" %s moved with the speed of the machine.", words.Plural(counts[compare.Drift], "figure"))
	}
	return text
}

// suspectTrials is the largest number of trials that has left a metric in doubt.
func suspectTrials(c compare.Comparison) int {
	trials := 0
	for _, change := range c.Cases {
		for _, metric := range change.Metrics {
			if metric.Gates && metric.Ruling == compare.Suspect {
				trials = max(trials, metric.Old.Trials, metric.New.Trials)
			}
		}
	}
	return trials
}

var differences = map[compare.Difference]string{
	compare.Conditions: "the runs had different conditions",
	compare.Machines:   "the runs are from different machines or clusters",
	compare.Security:   "the runs differ in TLS or auth",
	compare.Members:    "the runs differ in their number of members",
}

func whySpeedsDoNotGate(c compare.Comparison) string {
	reason := cmp.Or(differences[c.Unlike], "--portable was given")
	if c.Unlike == compare.Conditions {
		return "Only checks and portable counts are judged, because " + reason + "."
	}
	return "Only checks and portable figures are judged, because " + reason + "."
}

// comparisonNotes say what the two runs were, and what limits the verdict.
func comparisonNotes(c compare.Comparison) []note {
	notes := []note{{Label: cell{Text: "OLD"}, Text: c.Old.Setup()}, {Label: cell{Text: "NEW"}, Text: c.New.Setup()}}
	if !c.GatesSpeed {
		notes = append(notes, note{Label: cell{"note", doubtful}, Text: whySpeedsDoNotGate(c)})
	}
	for _, gap := range c.Gaps {
		notes = append(notes, note{Label: cell{"incomplete", doubtful}, Text: gap})
	}
	return append(notes, notesOn("", c.Notes)...)
}

// rankedNote is a note on one change, with what decides its place among the others.
type rankedNote struct {
	note
	ruling   compare.Ruling
	severity report.Severity
}

// changedPart lists what got worse, what is in doubt and what got better, in that order.
func changedPart(c compare.Comparison) part {
	var ranked []rankedNote
	for _, changes := range groupBy(c.Cases, func(change compare.CaseChange) string { return change.Scenario }) {
		cases := casesIn(changes)
		for _, change := range changes {
			for _, n := range changeNotes(change, changes) {
				n.Label = rulingCell(n.ruling)
				n.Text = words.Join(", ", change.Scenario, cases.name(bare(change))) + ": " + n.Text
				ranked = append(ranked, n)
			}
		}
	}
	slices.SortStableFunc(ranked, func(a, b rankedNote) int {
		return cmp.Or(cmp.Compare(b.ruling.Outcome(), a.ruling.Outcome()), compareSeverities(a.severity, b.severity))
	})
	var l list
	for _, n := range ranked {
		l.Notes = append(l.Notes, n.note)
	}
	return part{Title: "What changed", Lists: filled(l)}
}

func changeNotes(c compare.CaseChange, all []compare.CaseChange) []rankedNote {
	// Some rulings would be repeated for every metric, and the verdict gives them once.
	listed := func(r compare.Ruling) bool {
		return r == compare.Improved || r.Outcome() != report.AsExpected && r != compare.TooFewTrials && r != compare.NotJudged
	}
	var notes []rankedNote
	if c.Unmatched != "" {
		notes = append(notes, rankedNote{note: note{Text: absence(c, all)}, ruling: c.Unmatched})
	}
	for _, check := range c.Checks {
		if listed(check.Ruling) {
			notes = append(notes, rankedNote{checkNote(check), check.Ruling, cmp.Or(check.New.Severity, check.Old.Severity)})
		}
	}
	for _, metric := range c.Metrics {
		if metric.Gates && listed(metric.Ruling) {
			notes = append(notes, rankedNote{note: note{Text: describeMetric(metric)}, ruling: metric.Ruling})
		}
	}
	return notes
}

// absence names the parameters that no case of NEW has, since those would bring a missing case back.
// It does not write them as flags, because not every parameter has one.
func absence(c compare.CaseChange, all []compare.CaseChange) string {
	if c.Unmatched == compare.Added {
		return "only NEW has this case, so its figures are not judged"
	}
	var params []string
	for _, name := range slices.Sorted(maps.Keys(c.Params)) {
		inNew := func(o compare.CaseChange) bool {
			return o.Unmatched != compare.Missing && o.Params[name] == c.Params[name]
		}
		if !slices.ContainsFunc(all, inNew) {
			params = append(params, name+" "+c.Params[name])
		}
	}
	return words.Join(", with ", "only OLD has this case; measure it for NEW too", strings.Join(params, ", "))
}

func describeMetric(m compare.MetricChange) string {
	switch m.Ruling {
	case compare.Missing:
		return m.Name + " is not in NEW"
	case compare.Undecided:
		return m.Name + " needs the same unit and direction in both runs"
	default:
		text := fmt.Sprintf("%s went from %s to %s: %s", m.Name, median(m.Old, m.Unit), median(m.New, m.Unit), describeChange(m, m.Change()))
		if math.Abs(m.CorrectedChange()-m.Change()) >= 0.01 {
			text += ", or " + describeChange(m, m.CorrectedChange()) + " without the machine's drift"
		}
		return text
	}
}

func checkNote(c compare.CheckChange) note {
	switch {
	case c.Ruling == compare.Missing:
		return note{Text: c.Name + " is not in NEW"}
	case c.Ruling == compare.LeftOut:
		return note{Text: words.Join(": ", c.Name+" is left out in NEW", c.LeftOut)}
	case c.New.Observed == report.Held:
		return note{Text: words.Join(": ", c.Name+" now passes", c.New.Evidence)}
	case c.New.Observed == report.Violated:
		return note{
			Text: words.Join(": ", c.Name+" fails in NEW", c.New.Evidence),
			Details: present(
				detail{Name: "impact", Text: impactOf(c.New)},
				detail{Name: "remedy", Text: c.New.Remedy},
				detail{Name: "repeat", Text: c.New.Repeat, Verbatim: true},
			),
		}
	default:
		return note{Text: words.Join(": ", c.Name+" is now unknown", c.New.Evidence)}
	}
}
