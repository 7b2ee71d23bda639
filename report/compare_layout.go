package report

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

func (c Comparison) document() document {
	doc := document{
		Title:   "etcdlab comparison",
		Verdict: cell{c.conclusion(), c.Outcome().tone()},
		Footer: fmt.Sprintf("Medians, with 95%% intervals. A regression is worse by over %s, at p ≤ %.2g (Mann-Whitney).",
			Share.Format(c.Threshold), c.Level),
	}
	var names []Result
	byScenario := map[string][]CaseChange{}
	for _, change := range c.Cases {
		names = append(names, change.name())
		byScenario[change.Scenario] = append(byScenario[change.Scenario], change)
	}
	for _, scenario := range scenariosIn(names) {
		doc.Parts = append(doc.Parts, changesPart(casesOf(Section{Scenario: scenario}, names), byScenario[scenario]))
	}
	doc.Parts = append(doc.Parts, c.summary())
	return doc
}

// name is the case without its figures.
func (c CaseChange) name() Result { return Result{Scenario: c.Scenario, Params: c.Params} }

func changesPart(c cases, changes []CaseChange) part {
	gated, others := c.keyed(""), c.keyed("Not gated")
	others.Minor = true
	for _, g := range []*grid{&gated, &others} {
		g.Keys++
		g.Columns = append(g.Columns, gridColumn{"measure", false},
			gridColumn{"old", true}, gridColumn{"", true}, gridColumn{"new", true}, gridColumn{"", true},
			gridColumn{"change", true}, gridColumn{"p", true}, gridColumn{"verdict", false})
	}
	p := part{Title: changes[0].Scenario, Settings: c.settings()}
	for _, change := range changes {
		keys := c.keys(change.name())
		for _, metric := range change.Metrics {
			g := &others
			if metric.Gates {
				g = &gated
			}
			g.Rows = append(g.Rows, row{Cells: slices.Concat(keys, metric.cells())})
		}
		for _, check := range change.Checks {
			gated.Rows = append(gated.Rows, row{Cells: slices.Concat(keys, check.cells())})
		}
		if change.Unmatched != "" {
			text := joinPresent(": ", c.name(change.name()), change.absence(changes))
			p.Notes = append(p.Notes, note{Label: change.Unmatched.cell(), Text: text})
		}
	}
	p.Grids = slices.DeleteFunc([]grid{gated, others}, func(g grid) bool { return len(g.Rows) == 0 })
	return p
}

// absence names the flags that NEW never had, since those would bring a missing case back.
func (c CaseChange) absence(all []CaseChange) string {
	if c.Unmatched == Added {
		return "only NEW has this case, so its figures gate nothing"
	}
	var flags []string
	for _, name := range slices.Sorted(maps.Keys(c.Params)) {
		if !slices.ContainsFunc(all, func(o CaseChange) bool { return o.Unmatched != Missing && o.Params[name] == c.Params[name] }) {
			flags = append(flags, "--"+name+" "+c.Params[name])
		}
	}
	return joinPresent(", with ", "only OLD has this case; measure it for NEW too", strings.Join(flags, " "))
}

func (m MetricChange) cells() []cell {
	p, verdict := "", m.Ruling.cell()
	if m.Old.Interval != nil && m.New.Interval != nil {
		p = fmt.Sprintf("%.3f", m.P)
	}
	if !m.Gates {
		verdict = m.Ruling.remark()
	}
	return []cell{
		{Text: m.Name},
		{Text: m.Old.median(m.Unit)}, {Text: m.Old.margin()}, {Text: m.New.median(m.Unit)}, {Text: m.New.margin()},
		{Text: m.change()}, {Text: p}, verdict,
	}
}

func (m MetricChange) change() string {
	switch change := relativeChange(m.Old.Median, m.New.Median); {
	case m.Old.Trials == 0 || m.New.Trials == 0:
		return ""
	case math.IsInf(change, 0):
		return "from 0"
	case math.Abs(change) < 0.0005:
		return "0%"
	default:
		return fmt.Sprintf("%+.1f%%", 100*change)
	}
}

func (s Summary) median(unit Unit) string {
	if s.Trials == 0 {
		return noFigure
	}
	return unit.Format(s.Median)
}

// margin reaches to the farther end of the interval.
func (s Summary) margin() string {
	if s.Interval == nil {
		return ""
	}
	margin := max(-relativeChange(s.Median, s.Interval[0]), relativeChange(s.Median, s.Interval[1]))
	if math.IsInf(margin, 0) {
		return "±?"
	}
	return fmt.Sprintf("±%.0f%%", 100*margin)
}

func (c CheckChange) cells() []cell {
	observed := func(check Check) cell {
		if check.Observed == "" {
			return cell{Text: noFigure}
		}
		return cell{Text: string(check.Observed)}
	}
	return []cell{{Text: c.Name}, observed(c.Old), {}, observed(c.New), {}, {}, {}, c.Ruling.cell()}
}

func (r Ruling) cell() cell {
	switch {
	case r.Outcome() == Finding:
		return cell{strings.ToUpper(string(r)), bad}
	case r.Outcome() == Inconclusive:
		return cell{string(r), doubtful}
	case r == Improved:
		return cell{string(r), good}
	default:
		return cell{Text: string(r)}
	}
}

// remark words a ruling that does not gate, so that it raises no alarm.
func (r Ruling) remark() cell {
	switch r {
	case Regressed:
		return cell{Text: "worse"}
	case Improved:
		return cell{Text: "better"}
	case Suspect:
		return cell{Text: string(Noise)}
	default:
		return cell{Text: string(r)}
	}
}
