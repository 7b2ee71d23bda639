package render

import (
	"cmp"
	"slices"
	"strings"

	"github.com/etcdlab/etcdlab/report"
)

var severityMeanings = map[report.Severity]string{
	report.Safety:       "A failure of these means two holders, or lost or wrong data.",
	report.Liveness:     "A failure of these means a client that waits for a free lock, or keeps a wrong view.",
	report.Availability: "A failure of these means a healthy holder that loses its lock.",
}

// matrix draws a transposed table: a column for each case, and a row for each of the table's columns.
// It leaves out the cases and the rows that would be empty, and sorts the rows by severity.
func (c cases) matrix(table report.Table) grid {
	has := func(column report.Column, result report.Result) bool {
		return cellOf(column, result).Text != report.NoFigure
	}
	results := keep(c.results, func(result report.Result) bool {
		return slices.ContainsFunc(table.Columns, func(column report.Column) bool { return has(column, result) })
	})
	columns := keep(table.Columns, func(column report.Column) bool {
		return slices.ContainsFunc(results, func(result report.Result) bool { return has(column, result) })
	})

	g := grid{Title: table.Title, Keys: 1, Columns: []gridColumn{{}}}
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
			terms = append(terms, present(detail{Name: string(severity), Text: severityMeanings[severity]})...)
		}
		for _, column := range alike {
			g.Rows = append(g.Rows, matrixRow(column, results))
		}
		terms = append(terms, explained(alike)...)
	}
	g.Legend = append(g.symbols(table), terms...)
	return g
}

func matrixRow(column report.Column, results []report.Result) row {
	cells := []cell{{Text: column.Heading}}
	for _, result := range results {
		c := cellOf(column, result)
		if c == failedAsExpected {
			c = failedBriefly
		}
		cells = append(cells, c)
	}
	return row{Cells: cells}
}
