package render

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/etcdlab/etcdlab/report"
)

// verdictMeanings explain the cells that show a check, apart from a plain pass.
var verdictMeanings = []struct {
	cell    cell
	meaning string
}{
	{failedUnexpectedly, "The check failed, and it should have passed."},
	{failedAsExpected, "The check failed, as it is known to do for this case."},
	{failedBriefly, "The check failed, as it is known to do for this case."},
	{failedTolerably, "The check failed, and this case does not promise to pass it."},
	{passedUnexpectedly, "The check was meant to fail, so this run may have missed real failures too."},
	{unknown, "The run showed too little to tell. This is not a pass."},
	{leftOut, "The check was left out, for the reason given below. This is not a pass."},
}

// glossary explains the symbols and abbreviations that any table may hold.
var glossary = []struct {
	pattern       *regexp.Regexp
	term, meaning string
}{
	{regexp.MustCompile(`(\b|_)p50\b`), "p50", "The median: half of a trial's values were shorter."},
	{regexp.MustCompile(`(\b|_)p99\b`), "p99", "The 99th percentile: 1 in 100 of a trial's values was longer."},
	{regexp.MustCompile(`(?i)\bfifo`), "FIFO", "First in, first out: served in the order of arrival."},
	{regexp.MustCompile(`(?i)(\b|_)ttl\b`), "TTL", "Time to live: how long a lease lasts without being renewed."},
	{regexp.MustCompile(`\btxn\b`), "txn", "A transaction."},
	{regexp.MustCompile(`\d/s$`), "/s", "Per second."},
	{regexp.MustCompile(` ×\d`), "×N", "Seen in N trials."},
	{regexp.MustCompile(`→`), "→", "Followed by."},
	{regexp.MustCompile(`^-$`), report.NoFigure, "Not measured, or does not apply to this case."},
}

// symbols explains whatever the grid shows that is not a plain word or figure. Columns that the
// table explains itself are not explained twice.
func (g grid) symbols(table report.Table) []detail {
	shown := map[cell]bool{}
	for _, column := range g.Columns {
		shown[cell{Text: column.Heading}] = true
	}
	for _, r := range g.Rows {
		for _, c := range r.Cells {
			shown[c] = true
		}
	}
	var legend []detail
	for _, v := range verdictMeanings {
		if shown[v.cell] {
			legend = append(legend, detail{Name: v.cell.Text, Text: v.meaning})
		}
	}
	for _, own := range explained(table.Columns) {
		delete(shown, cell{Text: own.Name})
	}
	cells := slices.Collect(maps.Keys(shown))
	for _, entry := range glossary {
		if slices.ContainsFunc(cells, func(c cell) bool { return entry.pattern.MatchString(c.Text) }) {
			legend = append(legend, detail{Name: entry.term, Text: entry.meaning})
		}
	}
	if slices.ContainsFunc(g.Rows, func(r row) bool { return r.Quoted }) {
		legend = append(legend, detail{Name: strings.TrimSpace(quoteMark), Text: "Figures that somebody else published for the row above."})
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

// trials says how many trials lie behind a table's medians.
func (c cases) trials(table report.Table) []detail {
	var counts []int
	for _, column := range table.Columns {
		for _, result := range c.results {
			if n := len(result.Metrics[column.Metric].Samples); n > 0 && cmp.Or(column.Stat, report.Median) == report.Median {
				counts = append(counts, n)
			}
		}
	}
	if len(counts) == 0 {
		return nil
	}
	least, most := slices.Min(counts), slices.Max(counts)
	text := fmt.Sprintf("Medians of %d to %d trials, unless a column says otherwise.", least, most)
	switch {
	case most == 1:
		text = "Each was measured once."
	case least == most:
		text = fmt.Sprintf("Medians of %d trials, unless a column says otherwise.", most)
	}
	return []detail{{Name: "figures", Text: text}}
}
