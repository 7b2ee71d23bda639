package render

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/report/compare"
)

func comparisonDocument(c compare.Comparison) document {
	doc := document{Title: "etcdlab comparison", Opening: []statement{comparisonVerdict(c)}, Notes: comparisonNotes(c)}
	if changed := changedPart(c); len(changed.Lists) > 0 {
		doc.Parts = append(doc.Parts, changed)
	}
	for _, changes := range groupBy(c.Cases, func(change compare.CaseChange) string { return change.Scenario }) {
		doc.Parts = append(doc.Parts, scenarioPart(c, changes))
	}
	return doc
}

func comparisonJSON(c compare.Comparison) (string, error) {
	outcomes := [...]string{report.AsExpected: "passed", report.Inconclusive: "inconclusive", report.Finding: "failed"}
	return words.JSON(struct {
		Outcome    string `json:"outcome"`
		Conclusion string `json:"conclusion"`
		compare.Comparison
	}{outcomes[c.Outcome()], comparisonVerdict(c).Text, c})
}

// bare returns the case without its figures.
func bare(c compare.CaseChange) report.Result {
	return report.Result{Scenario: c.Scenario, Params: c.Params}
}

func casesIn(changes []compare.CaseChange) cases {
	var results []report.Result
	for _, change := range changes {
		results = append(results, bare(change))
	}
	return casesOf(report.Section{Scenario: changes[0].Scenario}, results)
}

// scenarioPart has every measure of one scenario, changed or not.
func scenarioPart(comparison compare.Comparison, changes []compare.CaseChange) part {
	c := casesIn(changes)
	gated, others := c.keyed(""), c.keyed("Measures that do not decide the outcome")
	others.Folded = true
	for _, change := range changes {
		keys := c.keys(bare(change))
		for _, metric := range change.Metrics {
			g := &others
			if metric.Gates {
				g = &gated
			}
			g.Rows = append(g.Rows, row{Cells: slices.Concat(keys, metricCells(metric))})
		}
		for _, check := range change.Checks {
			gated.Rows = append(gated.Rows, row{Cells: slices.Concat(keys, checkChangeCells(check))})
		}
	}
	p := part{Title: allMeasures + changes[0].Scenario, Folded: true, Settings: sentence("Settings", c.settings())}
	for _, g := range []grid{gated, others} {
		if len(g.Rows) == 0 {
			continue
		}
		g.Keys++
		g.Columns = append(g.Columns, gridColumn{"measure", false},
			gridColumn{"old", true}, gridColumn{"", true}, gridColumn{"new", true}, gridColumn{"", true},
			gridColumn{"change", true}, gridColumn{netHeading, true}, gridColumn{"p", true}, gridColumn{"verdict", false})
		g.dropIfEmpty(netHeading)
		g.Legend = comparisonLegend(comparison, g)
		p.Grids = append(p.Grids, g)
	}
	return p
}

const (
	allMeasures = "All measures of "
	netHeading  = "net"
)

// column returns the place of a column of figures, or -1.
func (g *grid) column(heading string) int {
	return slices.Index(g.Columns, gridColumn{heading, true})
}

func (g *grid) dropIfEmpty(heading string) {
	i := g.column(heading)
	if slices.ContainsFunc(g.Rows, func(r row) bool { return r.Cells[i].Text != "" }) {
		return
	}
	g.Columns = slices.Delete(g.Columns, i, i+1)
	for r := range g.Rows {
		g.Rows[r].Cells = slices.Delete(g.Rows[r].Cells, i, i+1)
	}
}

func comparisonLegend(c compare.Comparison, g grid) []detail {
	legend := []detail{
		{Name: "±", Text: "How far the true median may lie from the one shown, with 95% confidence."},
		{Name: "p", Text: fmt.Sprintf("How often chance alone gives such a difference (Mann-Whitney). Up to %.2g counts as real.", c.Level)},
	}
	if g.column(netHeading) >= 0 {
		legend = append(legend, detail{Name: netHeading, Text: "The change without the drift that a fixed reference between the trials shows. It decides the verdict."})
	}
	meanings := map[string]string{
		"REGRESSED":      "Worse by more than the threshold and beyond the noise, or a check that no longer passes.",
		"FAILING":        "The check should pass and fails, but it did not pass in OLD either.",
		"same":           "Within the threshold of " + report.Share.Format(c.Threshold) + ", which is wider for tails and for short times.",
		"noise":          "Past the threshold, but the trials vary enough to explain it.",
		"suspect":        "It looks worse, but the trials or the machine varied too much to be sure.",
		"drift":          "Past the threshold, but the machine's speed changed enough to explain it.",
		"maybe drift":    "Worse, but without a reference or runs in turns, the machine could be the cause.",
		"too few trials": fmt.Sprintf("A side has fewer than %d trials.", compare.MinTrials),
		"not judged":     "The runs were set up differently, so this figure says nothing about NEW.",
		"tolerated":      "This case does not promise to pass the check.",
		"undecided":      "The check is unknown or passed unexpectedly, or the metric changed its unit.",
		"missing":        "Only OLD has it.",
		"added":          "Only NEW has it.",
	}
	for _, r := range g.Rows {
		verdict := r.Cells[len(r.Cells)-1].Text
		legend = append(legend, detail{Name: verdict, Text: meanings[verdict]})
	}
	return words.Distinct(present(legend...))
}

func metricCells(m compare.MetricChange) []cell {
	p, verdict := "", rulingCell(m.Ruling)
	if m.Old.Interval != nil && m.New.Interval != nil {
		p = fmt.Sprintf("%.3f", m.P)
	}
	var net string
	if m.Corrected != nil {
		net = describeChange(m, m.CorrectedChange())
	}
	if !m.Gates {
		verdict = remark(m.Ruling)
	}
	return []cell{
		{Text: m.Name},
		{Text: median(m.Old, m.Unit)}, {Text: margin(m.Old)}, {Text: median(m.New, m.Unit)}, {Text: margin(m.New)},
		{Text: describeChange(m, m.Change())}, {Text: net}, {Text: p}, verdict,
	}
}

func describeChange(m compare.MetricChange, change float64) string {
	switch {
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

func median(s compare.Summary, unit report.Unit) string {
	if s.Trials == 0 {
		return report.NoFigure
	}
	return unit.Format(s.Median)
}

// margin is empty if there is no interval, or if the median is zero and the interval no share of it.
func margin(s compare.Summary) string {
	if s.Interval == nil || math.IsInf(s.Margin(), 0) {
		return ""
	}
	return fmt.Sprintf("±%.0f%%", 100*s.Margin())
}

func checkChangeCells(c compare.CheckChange) []cell {
	observed := func(check report.Check) cell {
		if check.Observed == "" {
			return cell{Text: report.NoFigure}
		}
		return cell{Text: map[report.Verdict]string{report.Held: "pass", report.Violated: "fail", report.Unknown: "unknown"}[check.Observed]}
	}
	return []cell{{Text: c.Name}, observed(c.Old), {}, observed(c.New), {}, {}, {}, {}, rulingCell(c.Ruling)}
}

func rulingCell(r compare.Ruling) cell {
	switch {
	case r.Outcome() == report.Finding:
		return cell{strings.ToUpper(string(r)), bad}
	case r.Outcome() == report.Inconclusive:
		return cell{string(r), doubtful}
	case r == compare.Improved:
		return cell{string(r), good}
	default:
		return cell{Text: string(r)}
	}
}

// remark words a ruling that does not gate, so that it raises no alarm.
func remark(r compare.Ruling) cell {
	switch r {
	case compare.Regressed, compare.MaybeDrift:
		return cell{Text: "worse"}
	case compare.Improved:
		return cell{Text: "better"}
	case compare.Suspect:
		return cell{Text: string(compare.Noise)}
	default:
		return cell{Text: string(r)}
	}
}
