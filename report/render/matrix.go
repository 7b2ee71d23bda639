package render

import (
	"cmp"
	"slices"
	"strings"

	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

// matrix draws a transposed table: a column for each case, and a row for each of the table's columns.
// It leaves out the cases and the rows that would be empty, and sorts the rows by severity.
func (c cases) matrix(table report.Table) grid {
	results := keep(c.results, func(result report.Result) bool {
		return slices.ContainsFunc(table.Columns, func(column report.Column) bool { return fills(result, column) })
	})
	columns := c.filledColumns(table.Columns)
	slices.SortStableFunc(results, byOwner)

	g := grid{Title: table.Title, Keys: 1, Columns: []gridColumn{{}}}
	if slices.ContainsFunc(results, func(r report.Result) bool { return r.Owner != "" }) {
		owners := []cell{{Text: "whose"}}
		for _, result := range results {
			owners = append(owners, cell{Text: ownerOf(result)})
		}
		g.Rows = append(g.Rows, row{Cells: owners})
	}
	severityOf := map[string]report.Severity{}
	for _, result := range results {
		var heading []string
		for _, key := range c.keys(result) {
			heading = append(heading, key.Text)
		}
		g.Columns = append(g.Columns, gridColumn{Heading: strings.Join(heading, " ")})
		for name, check := range result.Checks {
			severityOf[name] = cmp.Or(severityOf[name], check.Severity)
		}
	}
	for _, column := range columns {
		severityOf[column.Check] = cmp.Or(severityOf[column.Check], column.Severity)
	}
	ranked := slices.ContainsFunc(columns, func(column report.Column) bool { return severityOf[column.Check] != "" })

	var terms []detail
	for _, severity := range severities {
		alike := keep(columns, func(column report.Column) bool { return severityOf[column.Check] == severity })
		if ranked && len(alike) > 0 {
			heading := row{Heading: true, Cells: make([]cell, len(g.Columns))}
			heading.Cells[0].Text = cmp.Or(string(severity), "other")
			g.Rows = append(g.Rows, heading)
		}
		for _, column := range alike {
			g.Rows = append(g.Rows, matrixRow(column, results))
		}
		terms = append(terms, explained(alike)...)
	}
	g.Legend = append(g.verdicts(), terms...)
	return g
}

// byOwner puts the user's subjects first, and the control last.
func byOwner(a, b report.Result) int {
	rank := func(r report.Result) int {
		return slices.Index([]string{string(report.Yours), string(report.Ours), string(report.Etcds), control}, ownerOf(r))
	}
	return rank(a) - rank(b)
}

const control = "control"

func ownerOf(r report.Result) string {
	return cmp.Or(words.When(r.Control, control), string(r.Owner))
}

// byVerdict draws a transposed table in a few lines, with a row for each verdict that a case got.
func (c cases) byVerdict(table report.Table) grid {
	g := grid{Title: table.Title, Keys: 2, Columns: []gridColumn{{Heading: strings.Join(c.varying, " ")}, {Heading: "verdict"}, {Heading: "checks"}}}
	for _, result := range slices.SortedStableFunc(slices.Values(c.results), byOwner) {
		name := words.Join(" ", c.brief(result, ""), words.When(ownerOf(result) != "", "("+ownerOf(result)+")"))
		verdict := func(column report.Column) cell { return briefly(cellOf(column, result)) }
		for _, same := range groupBy(table.Columns, verdict) {
			var checks []string
			for _, column := range same {
				checks = append(checks, column.Heading)
			}
			if v := verdict(same[0]); v.Text != report.NoFigure {
				g.Rows, name = append(g.Rows, row{Cells: []cell{{Text: name}, v, {Text: strings.Join(checks, ", ")}}}), ""
			}
		}
	}
	g.Legend = g.verdicts()
	return g
}

// briefly gives one short word to the failures that are known.
func briefly(c cell) cell {
	if c == failedAsExpected || c == failedTolerably {
		return failedBriefly
	}
	return c
}

func matrixRow(column report.Column, results []report.Result) row {
	cells := []cell{{Text: column.Heading}}
	for _, result := range results {
		cells = append(cells, briefly(cellOf(column, result)))
	}
	return row{Cells: cells}
}
