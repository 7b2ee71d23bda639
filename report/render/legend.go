package render

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

// verdictMeanings explain the cells that show a check, apart from a plain pass.
var verdictMeanings = []struct {
	cell    cell
	meaning string
}{
	{failedUnexpectedly, "The check failed, and it should have passed."},
	{failedAsExpected, "The check failed, as it is known to do for this case."},
	{failedBriefly, "The check failed, as it is known to do."},
	{failedTolerably, "The check failed, and this case does not promise to pass it."},
	{passedUnexpectedly, "The check was meant to fail, so this run may have missed real failures too."},
	{unknown, "The run showed too little to tell. This is not a pass."},
	{leftOut, "The check was left out. This is not a pass."},
}

// verdicts explains the ways in which the grid shows a check, apart from a plain pass.
func (g grid) verdicts() []detail {
	var legend []detail
	for _, v := range verdictMeanings {
		if slices.ContainsFunc(g.Rows, func(r row) bool { return slices.Contains(r.Cells, v.cell) }) {
			legend = append(legend, detail{Name: v.cell.Text, Text: v.meaning})
		}
	}
	return legend
}

func explained(columns []report.Column) []detail {
	var legend []detail
	for _, column := range columns {
		legend = append(legend, detail{Name: column.Heading, Text: column.Explain})
	}
	return present(legend...)
}

// trials says how many trials lie behind a table's medians, unless a column does.
func (c cases) trials(table report.Table) string {
	var counts []int
	gated := false
	for _, column := range table.Columns {
		if column.Stat == report.Trials {
			return ""
		}
		for _, result := range c.results {
			if n := len(result.Metrics[column.Metric].Samples); n > 0 && cmp.Or(column.Stat, report.Median) == report.Median {
				counts, gated = append(counts, n), gated || result.Metrics[column.Metric].Gated()
			}
		}
	}
	switch {
	case len(counts) == 0:
		return ""
	case slices.Max(counts) == 1: // A table with no headline figure may be worked out from the trials of others.
		return words.When(gated, "Each case ran once.")
	case slices.Min(counts) == slices.Max(counts):
		return fmt.Sprintf("The figures are medians of %d trials%s.", counts[0], otherStats(table))
	default:
		return fmt.Sprintf("The figures are medians of %d to %d trials%s.", slices.Min(counts), slices.Max(counts), otherStats(table))
	}
}

// otherStats names the columns that are no medians.
func otherStats(table report.Table) string {
	var headings []string
	for _, column := range table.Columns {
		if cmp.Or(column.Stat, report.Median) != report.Median {
			headings = append(headings, column.Heading)
		}
	}
	return words.When(headings != nil, ", except for "+words.And(headings))
}
