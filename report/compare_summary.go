package report

import (
	"fmt"
	"slices"
)

// summary gathers everything that kept the comparison from passing.
func (c Comparison) summary() part {
	p := part{Title: "Summary", Conclusion: c.conclusion()}
	p.Notes = []note{{Label: cell{Text: "OLD"}, Text: c.Old.place()}, {Label: cell{Text: "NEW"}, Text: c.New.place()}}
	if !c.GatesSpeed {
		reason := "As asked,"
		switch {
		case !c.SameMachine:
			reason = "These are different machines, so"
		case c.Old.security() != c.New.security():
			reason = "These differ in TLS or auth, so"
		case c.resized:
			reason = "These differ in their number of members, so"
		}
		p.Notes = append(p.Notes, note{
			Label: cell{"note", doubtful},
			Text:  reason + " speeds do not gate: only checks and portable figures do.",
		})
	}
	for _, change := range c.Cases {
		p.Notes = append(p.Notes, change.notes()...)
	}
	for _, gap := range c.Gaps {
		p.Notes = append(p.Notes, note{Label: cell{"incomplete", doubtful}, Text: gap})
	}
	return p
}

func (c CaseChange) notes() []note {
	var notes []note
	add := func(ruling Ruling, text string) {
		// Too few trials would repeat for every metric, and the conclusion says it once.
		if ruling.Outcome() != AsExpected && ruling != TooFewTrials {
			name := joinPresent(" ", c.Scenario, c.Params.String())
			notes = append(notes, note{Label: ruling.cell(), Text: text + " (in " + name + ")"})
		}
	}
	for _, metric := range c.Metrics {
		if metric.Gates {
			add(metric.Ruling, metric.story())
		}
	}
	for _, check := range c.Checks {
		add(check.Ruling, check.story())
	}
	return notes
}

func (m MetricChange) story() string {
	switch m.Ruling {
	case Missing:
		return m.Name + " is not in NEW"
	case Undecided:
		return m.Name + " needs the same unit and direction in both runs"
	default:
		return fmt.Sprintf("%s went from %s to %s: %s", m.Name, m.Old.median(m.Unit), m.New.median(m.Unit), m.change())
	}
}

func (c CheckChange) story() string {
	if c.Ruling == Missing {
		return c.Name + " is not in NEW"
	}
	return joinPresent(": ", fmt.Sprintf("%s is now %s", c.Name, c.New.Observed), c.New.Evidence)
}

func (c Comparison) conclusion() string {
	counts, decided := map[Ruling]int{}, 0
	for _, ruling := range c.rulings() {
		counts[ruling]++
		if ruling.decisive() {
			decided++
		}
	}
	switch {
	case counts[Regressed] > 0:
		return fmt.Sprintf("Failed: %s in %s.", plural(counts[Regressed], "regression"), plural(decided, "gated measure"))
	case counts[Failing] > 0:
		return fmt.Sprintf("Failed: NEW violates %s that should hold.", plural(counts[Failing], "check"))
	case !slices.ContainsFunc(c.Cases, func(change CaseChange) bool { return change.Unmatched == "" }):
		return "Inconclusive: the runs have no case in common. Measure both with the same flags."
	case counts[TooFewTrials] > 0:
		return fmt.Sprintf("Inconclusive: too few trials for %s. Measure both sides with --trials %d or more.",
			plural(counts[TooFewTrials], "metric"), minTrials)
	case len(c.Gaps) > 0:
		return "Inconclusive: a run is incomplete. Measure it again."
	case counts[Missing] > 0:
		return "Inconclusive: NEW lacks some of what OLD measured. Measure both with the same flags."
	case counts[Suspect] > 0:
		return fmt.Sprintf("Inconclusive: %s may have regressed. Measure both sides with --trials %d.",
			plural(counts[Suspect], "metric"), 2*c.suspectTrials())
	case counts[Undecided] > 0:
		return fmt.Sprintf("Inconclusive: %s could not be judged.", plural(counts[Undecided], "measure"))
	case decided == 0 && !c.GatesSpeed:
		return "Inconclusive: nothing here carries across machines. Measure both sides on one."
	case decided == 0:
		return "Inconclusive: the runs share no headline metric, and no check that could fail."
	case counts[Noise] > 0:
		return fmt.Sprintf("Passed: no regression in %s; %d moved by over %s, but within noise.",
			plural(decided, "gated measure"), counts[Noise], Share.Format(c.Threshold))
	default:
		return fmt.Sprintf("Passed: no regression in %s.", plural(decided, "gated measure"))
	}
}

// suspectTrials is the largest number of trials that has left a metric in doubt.
func (c Comparison) suspectTrials() int {
	trials := 0
	for _, change := range c.Cases {
		for _, metric := range change.Metrics {
			if metric.Gates && metric.Ruling == Suspect {
				trials = max(trials, metric.Old.Trials, metric.New.Trials)
			}
		}
	}
	return trials
}
